# What the back ends need, and their kernels. Each NAME.kernel becomes `const lam_module lam_module_NAME`: a
# fatbin, where there is an nvcc, and OpenCL source.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(NOT OPENCL_INCLUDE_DIR)
    message(FATAL_ERROR "CL/cl.h is missing; install opencl-c-headers")
endif()
target_include_directories(lamella SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3f)
target_link_libraries(lamella PUBLIC PkgConfig::FFTW)

# VkFFT only writes kernels, in 30,000 lines that would take minutes to optimise or to instrument.
find_path(VKFFT_INCLUDE_DIR vkFFT.h PATH_SUFFIXES vkFFT VkFFT)
if(VKFFT_INCLUDE_DIR)
    target_include_directories(lamella SYSTEM PRIVATE ${VKFFT_INCLUDE_DIR})
    set_source_files_properties(src/gpu/opencl/vkfft.c PROPERTIES
        COMPILE_DEFINITIONS LAM_HAS_VKFFT=1 COMPILE_OPTIONS "-O0;-g1;-fno-sanitize=all")
endif()

# These inline many small structs. To check each one's scope and each pointer to it would take minutes to compile.
if(LAMELLA_SANITIZE)
    set_source_files_properties(src/ops/ct/ray/adjoint_cpu.c src/ops/ct/ray/project_cpu.c PROPERTIES COMPILE_OPTIONS
        "-O1;-g1;-fno-sanitize=null,alignment,object-size,pointer-overflow;-fno-sanitize-address-use-after-scope")
endif()

set(LAMELLA_NVCC "" CACHE STRING "The nvcc that compiles the kernels; empty to look for one, OFF for none")
set(LAMELLA_NVCC_ARGS "" CACHE STRING "Options in place of nvcc's architectures and optimisation level")

# Code for the first chip of each generation from Turing on, which the rest of the generation runs too. The
# oldest PTX serves any chip that this leaves out, and the newest those yet to come.
function(lamella_default_nvcc_args result)
    execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "[0-9]+" chips "${known}")
    list(FILTER chips INCLUDE REGEX "^(75|[89]0|[1-9][0-9]0)$")
    list(SORT chips COMPARE NATURAL)
    list(GET chips 0 -1 ends)
    set(args -O3 --threads=0)
    foreach(chip IN LISTS chips)
        list(APPEND args -gencode=arch=compute_${chip},code=sm_${chip})
    endforeach()
    foreach(chip IN LISTS ends)
        list(APPEND args -gencode=arch=compute_${chip},code=compute_${chip})
    endforeach()
    set(${result} ${args} PARENT_SCOPE)
endfunction()

if(LAMELLA_NVCC STREQUAL "")
    find_program(nvcc nvcc PATHS /usr/local/cuda/bin NO_CACHE)
elseif(LAMELLA_NVCC)
    find_program(nvcc ${LAMELLA_NVCC} NO_CACHE REQUIRED)
endif()

if(nvcc)
    separate_arguments(nvcc_args UNIX_COMMAND "${LAMELLA_NVCC_ARGS}")
    if(NOT nvcc_args)
        lamella_default_nvcc_args(nvcc_args)
    elseif(nvcc_args MATCHES "use_fast_math")
        message(FATAL_ERROR "LAMELLA_NVCC_ARGS: fast maths would change the results; remove it")
    endif()
    # Last, so that they win: equal bytes on every back end rest on them.
    list(APPEND nvcc_args --fmad=false --ftz=false --prec-div=true --prec-sqrt=true)
    list(APPEND nvcc_args -x cu -fatbin -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/src)

    # A dry run checks the options, and shows what the cuda back end must ask of a driver and a card.
    execute_process(COMMAND ${nvcc} --dryrun ${nvcc_args} ${PROJECT_SOURCE_DIR}/src/gpu/kernel.h
        ERROR_VARIABLE steps OUTPUT_QUIET RESULT_VARIABLE failed)
    if(failed OR NOT steps MATCHES "__CUDA_ARCH_LIST__=([0-9]+)0")
        message(FATAL_ERROR "${nvcc} cannot build the kernels; mend LAMELLA_NVCC_ARGS, or set LAMELLA_NVCC to "
            "OFF or to an nvcc of version 12 or later:\n${steps}")
    endif()
    set(oldest_chip ${CMAKE_MATCH_1})
    string(REGEX MATCH "__CUDACC_VER_MAJOR__=([0-9]+)" ignored "${steps}")
    set(cuda_definitions LAM_CUDA_MAJOR=${CMAKE_MATCH_1} LAM_CUDA_OLDEST_CHIP=${oldest_chip})
    message(STATUS "CUDA kernels: ${nvcc}, version ${CMAKE_MATCH_1}, for sm_${oldest_chip} and later")
    string(REGEX MATCH "INCLUDES=\"-I([^\"]+)\"" ignored "${steps}")
    set(cuda_include_dir ${CMAKE_MATCH_1}) # for the tests alone
else()
    set(cuda_definitions LAM_CUDA_MAJOR=0 LAM_CUDA_OLDEST_CHIP=0)
    message(STATUS "CUDA kernels: none, for want of nvcc")
endif()
set_source_files_properties(src/gpu/cuda/cards.c PROPERTIES COMPILE_DEFINITIONS "${cuda_definitions}")

function(lamella_embed_kernels target)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedKernel.cmake)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/kernels)
    foreach(kernel IN LISTS ARGN)
        get_filename_component(name ${kernel} NAME_WE)
        set(stem ${PROJECT_BINARY_DIR}/kernels/${name})
        if(nvcc)
            set(fatbin ${stem}.fatbin)
            set(compile COMMAND ${nvcc} ${nvcc_args} -o ${fatbin} ${kernel})
        endif()
        add_custom_command(OUTPUT ${stem}.c
            ${compile}
            COMMAND ${CMAKE_COMMAND} -DKERNEL=${kernel} -DROOT=${PROJECT_SOURCE_DIR}/src -DSTEM=${stem}
                -DFATBIN=${fatbin} -P ${script}
            DEPENDS ${kernel} ${script}
            DEPFILE ${stem}.d
            COMMENT "Embedding ${name}.kernel"
            VERBATIM)
        target_sources(${target} PRIVATE ${stem}.c)
    endforeach()
endfunction()

# Compiles FOLDER/NAME.cu into build/FOLDER/NAME.fatbin, ahead of `target`. Its own target is NAME_fatbin.
function(lamella_add_fatbin target source)
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "cu$" fatbin fatbin ${PROJECT_BINARY_DIR}/${source})
    get_filename_component(folder ${fatbin} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${fatbin}
        COMMAND ${nvcc} ${nvcc_args} -o ${fatbin} ${PROJECT_SOURCE_DIR}/${source}
        DEPENDS ${source}
        VERBATIM)
    add_custom_target(${name}_fatbin DEPENDS ${fatbin})
    add_dependencies(${target} ${name}_fatbin)
endfunction()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/*.kernel)
lamella_embed_kernels(lamella ${kernels})
