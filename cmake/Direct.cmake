# The direct back end's tests, over a simulated kernel driver. They need cubins, and so nvcc. The simulator
# replaces mmap() and its like, as the sanitizers do too.
if(NOT nvcc OR LAMELLA_SANITIZE OR NOT TARGET test_support OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    return()
endif()

pkg_check_modules(UNPACKERS REQUIRED IMPORTED_TARGET libzstd liblz4)
file(GLOB nvsim_sources CONFIGURE_DEPENDS tests/c/nvsim/*.c)
list(FILTER nvsim_sources EXCLUDE REGEX stand_ins)
add_library(nvsim SHARED EXCLUDE_FROM_ALL ${nvsim_sources})
target_compile_options(nvsim PRIVATE -O1)
target_link_libraries(nvsim PRIVATE PkgConfig::UNPACKERS Threads::Threads)
target_link_options(nvsim INTERFACE LINKER:--no-as-needed)
set_target_properties(nvsim PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests)

# The probe again, for every generation that this nvcc knows, whichever the rest of the build is for.
set(stem ${PROJECT_BINARY_DIR}/nvsim/probe)
set(probe ${PROJECT_SOURCE_DIR}/tests/c/support/probe.kernel)
lamella_default_nvcc_args(every_chip)
list(FILTER every_chip INCLUDE REGEX "code=sm_(75|80|90|100|120)$")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/nvsim)
add_custom_command(OUTPUT ${stem}.c
    COMMAND ${nvcc} ${every_chip} -x cu -fatbin -I${PROJECT_SOURCE_DIR}/src -o ${stem}.fatbin ${probe}
    COMMAND ${CMAKE_COMMAND} -DKERNEL=${probe} -DROOT=${PROJECT_SOURCE_DIR}/src -DSTEM=${stem}
        -DFATBIN=${stem}.fatbin -P ${CMAKE_CURRENT_LIST_DIR}/EmbedKernel.cmake
    DEPENDS ${probe}
    DEPFILE ${stem}.d
    COMMENT "Embedding probe.kernel for every generation"
    VERBATIM)

set(odd ${PROJECT_BINARY_DIR}/nvsim/odd.cubin)
add_custom_command(OUTPUT ${odd}
    COMMAND ${nvcc} -arch=sm_90 -cubin -o ${odd} ${PROJECT_SOURCE_DIR}/tests/c/direct/odd.cu
    DEPENDS tests/c/direct/odd.cu
    VERBATIM)
set_source_files_properties(tests/c/direct/test_driver.c PROPERTIES OBJECT_DEPENDS ${odd})

add_library(over_nvsim OBJECT EXCLUDE_FROM_ALL tests/c/nvsim/stand_ins.c ${stem}.c)
target_link_libraries(over_nvsim PUBLIC test_support nvsim)
target_compile_definitions(over_nvsim PUBLIC ODD_CUBIN="${odd}"
    NVSIM_FATBINS="${stem}.fatbin,${odd},${PROJECT_BINARY_DIR}/kernels/move.fatbin")

function(lamella_add_direct_test name source)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE over_nvsim)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    add_dependencies(c_tests ${name})
endfunction()

foreach(name driver verdicts)
    lamella_add_direct_test(test_direct_${name} tests/c/direct/test_${name}.c)
    add_test(NAME test_direct_${name} COMMAND test_direct_${name})
    set_tests_properties(test_direct_${name} PROPERTIES TIMEOUT 600)
endforeach()

# The conformance suite, unchanged, on each generation.
lamella_add_direct_test(test_direct_device tests/c/test_device.c)
set(chips turing ga100 ga10x ada hopper gb10x gb20x)
set(codes 75 80 80 80 90 100 120)
foreach(chip code IN ZIP_LISTS chips codes)
    if(NOT every_chip MATCHES "code=sm_${code}")
        continue()
    endif()
    add_test(NAME test_direct_${chip} COMMAND test_direct_device)
    set_tests_properties(test_direct_${chip} PROPERTIES TIMEOUT 600
        ENVIRONMENT "NVSIM_CHIP=${chip};LAMELLA_TEST_BACKENDS=direct;LAMELLA_DIRECT_UNTESTED=1")
endforeach()
