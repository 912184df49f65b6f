# Each tests/c/test_NAME.c is a program and a CTest test. They are built where cmocka is installed.
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    return()
endif()
enable_testing()

file(GLOB support CONFIGURE_DEPENDS tests/c/support/*.c)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support})
target_include_directories(test_support PUBLIC tests/c)
target_link_libraries(test_support PUBLIC lamella PkgConfig::CMOCKA)
file(GLOB test_kernels CONFIGURE_DEPENDS tests/c/support/*.kernel)
lamella_embed_kernels(test_support ${test_kernels})

add_custom_target(c_tests)

# A locale with a decimal comma, made here so that the tests need no change to the system's.
set(locales ${CMAKE_BINARY_DIR}/locales)
if(EXISTS /usr/share/i18n/locales/de_DE)
    add_custom_command(OUTPUT ${locales}/de_DE.UTF-8/LC_NUMERIC
        COMMAND ${CMAKE_COMMAND} -E make_directory ${locales}
        COMMAND localedef -i de_DE -f UTF-8 ${locales}/de_DE.UTF-8)
    add_custom_target(locales DEPENDS ${locales}/de_DE.UTF-8/LC_NUMERIC)
    add_dependencies(c_tests locales)
endif()

file(GLOB tests CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source IN LISTS tests)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE test_support)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    add_dependencies(c_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

set_tests_properties(test_ranks PROPERTIES SKIP_RETURN_CODE 77)

# Sanitizers do not see into PoCL's kernels, and the conformance suite covers the host's side of OpenCL.
if(LAMELLA_SANITIZE)
    foreach(name array_jobs back batch ctf denoise encode job keep motion outlet prep ray split)
        set_tests_properties(test_${name} PROPERTIES ENVIRONMENT OCL_ICD_VENDORS=/nonexistent)
    endforeach()
endif()

# The longest start first, so that none is left to run alone.
set_tests_properties(test_split test_faults test_batch test_prep PROPERTIES COST 100)

# A stand-in for NVIDIA's driver. It is compiled against the toolkit's headers, which so judge our declarations.
if(nvcc)
    add_library(mock_cuda SHARED EXCLUDE_FROM_ALL tests/c/mock/driver.c)
    target_include_directories(mock_cuda SYSTEM PRIVATE ${cuda_include_dir})
    set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
        LIBRARY_OUTPUT_DIRECTORY tests/mock)
    target_link_libraries(test_cuda PRIVATE mock_cuda)
    target_link_options(test_cuda PRIVATE -Wl,--disable-new-dtags) # ahead of a real one in LD_LIBRARY_PATH
endif()
target_compile_definitions(test_cuda PRIVATE ${cuda_definitions})

# Not for all: with LOCPATH set, glibc leaks in the newlocale() that one of HDF5's libraries calls.
set_tests_properties(test_locale test_text test_fft PROPERTIES ENVIRONMENT LOCPATH=${locales})

foreach(symbol pread64 pwrite64 fsync fdatasync malloc calloc strdup)
    target_link_options(test_faults PRIVATE LINKER:--wrap=${symbol})
endforeach()

# The example's kernels are the test's too.
set(embedded ${PROJECT_SOURCE_DIR}/examples/launch.cl)
set(definitions LAUNCH_CL="${embedded}")
if(nvcc)
    list(APPEND embedded ${PROJECT_BINARY_DIR}/examples/launch.fatbin)
    list(APPEND definitions LAUNCH_FATBIN="${PROJECT_BINARY_DIR}/examples/launch.fatbin")
    add_dependencies(test_program launch_fatbin)
endif()
set_source_files_properties(tests/c/test_program.c PROPERTIES COMPILE_DEFINITIONS "${definitions}" OBJECT_DEPENDS "${embedded}")
