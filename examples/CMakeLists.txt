# Builds the examples against an installed lamella, as your own project would:
#
#     cmake -S examples -B somewhere -DCMAKE_PREFIX_PATH=PREFIX && cmake --build somewhere
cmake_minimum_required(VERSION 3.22)
project(lamella_examples LANGUAGES C)

find_package(lamella 1.0 REQUIRED)

file(GLOB sources *.c)
foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE lamella::lamella m)
endforeach()

# psnr also parses JSON.
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
target_link_libraries(psnr PRIVATE PkgConfig::JANSSON)
