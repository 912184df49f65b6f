cmake_minimum_required(VERSION 3.22)
project(lamella VERSION 1.0.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(LAMELLA_RELEASE_FLAGS "-O3 -g" CACHE STRING "Flags of a release build, in which asserts stay on")
set(CMAKE_C_FLAGS_RELEASE "${LAMELLA_RELEASE_FLAGS}")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(LAMELLA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(LAMELLA_WERROR "Treat warnings as errors" OFF)

# A cluster's modules often set CFLAGS, and pip passes them on unseen.
if("${CMAKE_C_FLAGS} ${LAMELLA_RELEASE_FLAGS}" MATCHES "-Ofast|-f(fast|finite|unsafe|associative|reciprocal)-math[^ ]*")
    message(FATAL_ERROR "${CMAKE_MATCH_0} would change the results, or let NaN pass unnoticed. Remove it from CFLAGS, "
        "and use a new build folder.")
endif()

# Equal bytes on every back end rest on -ffp-contract=off.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd
    -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(LAMELLA_WERROR)
    add_compile_options(-Werror)
endif()
if(LAMELLA_SANITIZE)
    add_compile_options(-O1 -g1 -fsanitize=${LAMELLA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${LAMELLA_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(lamella STATIC ${sources})
if(LAMELLA_SANITIZE STREQUAL thread) # watching the inner loops of arithmetic would take minutes
    list(FILTER sources INCLUDE REGEX "/src/(ops/|codec/|cryo/ctf_search)")
    set_source_files_properties(${sources} PROPERTIES COMPILE_FLAGS -fno-sanitize=thread)
    target_compile_options(lamella PRIVATE $<$<C_COMPILER_ID:GNU>:-Wno-tsan>) # our fences are for the card
endif()
target_include_directories(lamella PUBLIC include src)
target_compile_definitions(lamella PRIVATE LAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(lamella PUBLIC PkgConfig::JANSSON Threads::Threads m ${CMAKE_DL_LIBS})

include(cmake/Formats.cmake)
include(cmake/Kernels.cmake)
include(cmake/Shared.cmake)
include(cmake/Programs.cmake)
include(cmake/Install.cmake)
include(cmake/Python.cmake)
include(cmake/Tests.cmake)
include(cmake/Direct.cmake)
