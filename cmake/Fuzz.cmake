# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. scripts/fuzz builds and runs them.
option(LAMELLA_FUZZ "Build the fuzz targets; needs clang" OFF)
if(LAMELLA_FUZZ)
    target_compile_options(lamella PRIVATE -fsanitize=fuzzer-no-link)
endif()

file(GLOB fuzzers CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source IN LISTS fuzzers)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source} tests/fuzz/input.c)
    target_link_libraries(${name} PRIVATE lamella)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
