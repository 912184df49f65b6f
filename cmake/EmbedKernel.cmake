# A script: writes STEM.cl, the OpenCL source of KERNEL; STEM.c, which embeds that and FATBIN, if any; and
# STEM.d, the files that went into them. Includes are looked for beside their file, then in ROOT.
cmake_minimum_required(VERSION 3.22)

# A header is inlined wherever it is named, since only the preprocessor knows which mention counts.
function(inline_includes path parents result)
    set_property(GLOBAL APPEND PROPERTY inputs "${path}")
    get_filename_component(folder "${path}" DIRECTORY)
    get_filename_component(name "${path}" NAME)
    file(READ "${path}" rest)
    string(PREPEND rest "\n")
    set(text "\n#line 1 \"${name}\"")
    set(line 1)
    while(rest MATCHES "\n#[ ]*include[ ]*\"([^\"]+)\"[^\n]*")
        set(directive "${CMAKE_MATCH_0}")
        set(header "${folder}/${CMAKE_MATCH_1}")
        if(NOT EXISTS "${header}")
            set(header "${ROOT}/${CMAKE_MATCH_1}")
        endif()
        string(FIND "${rest}" "${directive}" start)
        string(LENGTH "${directive}" length)
        string(SUBSTRING "${rest}" 0 ${start} before)
        math(EXPR end "${start} + ${length}")
        string(SUBSTRING "${rest}" ${end} -1 rest)
        string(REGEX REPLACE "[^\n]+" "" breaks "${before}")
        string(LENGTH "${breaks}" lines)
        math(EXPR line "${line} + ${lines} + 1")

        set(inner "")
        if(NOT header IN_LIST parents)
            inline_includes("${header}" "${parents};${header}" inner)
        endif()
        string(APPEND text "${before}${inner}\n#line ${line} \"${name}\"")
    endwhile()
    set(${result} "${text}${rest}" PARENT_SCOPE)
endfunction()

# Defines `symbol` as the file's bytes and a closing zero.
function(embed symbol path)
    string(APPEND code "extern const char ${symbol}[];\n"
        "__asm__(\".pushsection .rodata; .balign 64; .globl ${symbol}; .hidden ${symbol}; ${symbol}:\"\n"
        "        \".incbin \\\"${path}\\\"; .byte 0; .popsection\");\n")
    set(code "${code}" PARENT_SCOPE)
endfunction()

inline_includes("${KERNEL}" "" source)
file(WRITE "${STEM}.cl" "${source}")

get_filename_component(name "${KERNEL}" NAME_WE)
set(code "#include \"gpu/device.h\"\n")
embed(lam_opencl_source_${name} "${STEM}.cl")
set(fields "\"${name}\", .opencl_source = lam_opencl_source_${name}")
if(FATBIN)
    file(SIZE "${FATBIN}" bytes)
    embed(lam_fatbin_${name} "${FATBIN}")
    string(APPEND fields ", .fatbin = (const unsigned char *)lam_fatbin_${name}, .fatbin_bytes = ${bytes}")
endif()
file(WRITE "${STEM}.c" "${code}const lam_module lam_module_${name} = {${fields}};\n")

get_property(inputs GLOBAL PROPERTY inputs)
list(REMOVE_DUPLICATES inputs)
string(REPLACE " " "\\ " rule "${STEM}.c:;${inputs}")
list(JOIN rule " " rule)
file(WRITE "${STEM}.d" "${rule}\n")
