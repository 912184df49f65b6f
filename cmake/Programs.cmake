# The command, the examples and the benchmarks.

# build/lamella. The target cannot share its name with the library's.
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_library(command_objects OBJECT ${command_sources})
target_link_libraries(command_objects PRIVATE lamella)
if(LAMELLA_SANITIZE)
    target_compile_definitions(command_objects PRIVATE LAM_CHECKS_LEAKS)
endif()
add_executable(command $<TARGET_OBJECTS:command_objects>)
target_link_libraries(command PRIVATE lamella)
set_target_properties(command PROPERTIES OUTPUT_NAME lamella)

# Each FOLDER/NAME.c becomes build/FOLDER/NAME. Its target is FOLDER_NAME; FOLDER_programs builds all.
function(lamella_add_programs folder)
    add_custom_target(${folder}_programs)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    foreach(source IN LISTS sources)
        get_filename_component(name ${source} NAME_WE)
        add_executable(${folder}_${name} ${ARGN} ${source})
        target_link_libraries(${folder}_${name} PRIVATE lamella)
        set_target_properties(${folder}_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder})
        add_dependencies(${folder}_programs ${folder}_${name})
    endforeach()
endfunction()

lamella_add_programs(examples)
lamella_add_programs(bench EXCLUDE_FROM_ALL)

# The modules that examples/launch loads, beside it.
configure_file(examples/launch.cl examples/launch.cl COPYONLY)
if(nvcc)
    lamella_add_fatbin(examples_launch examples/launch.cu)
endif()
