# Stages the Python package in build/python/lamella, complete and free to move. The wheel is a copy of it.
find_package(Python3 3.10 COMPONENTS Interpreter QUIET)
if(NOT Python3_FOUND OR LAMELLA_SANITIZE OR LAMELLA_FUZZ)
    return()
endif()
set(package ${PROJECT_BINARY_DIR}/python/lamella)

# The package's own links of the library and the command, which find each other, HDF5 and pip's cuFFT by $ORIGIN.
lamella_add_shared_library(python_library)
set_target_properties(python_library PROPERTIES OUTPUT_NAME lamella-python LIBRARY_OUTPUT_DIRECTORY ${package}
    BUILD_RPATH "$ORIGIN;$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cufft/lib")

add_executable(python_command $<TARGET_OBJECTS:command_objects>)
target_link_libraries(python_command PRIVATE python_library PkgConfig::JANSSON m)
set_target_properties(python_command PROPERTIES OUTPUT_NAME lamella RUNTIME_OUTPUT_DIRECTORY ${package}/libexec
    BUILD_RPATH_USE_ORIGIN ON)

add_library(python_hdf5 MODULE python/hdf5.c)
target_link_libraries(python_hdf5 PRIVATE -Wl,--no-as-needed ${HDF5_LIBRARY})
set_target_properties(python_hdf5 PROPERTIES OUTPUT_NAME lamella-hdf5 LIBRARY_OUTPUT_DIRECTORY ${package})

foreach(target python_library python_command python_hdf5)
    target_link_options(${target} PRIVATE LINKER:--strip-debug)
endforeach()

configure_file(python/launcher.sh ${PROJECT_BINARY_DIR}/python/launcher @ONLY)

file(GLOB modules CONFIGURE_DEPENDS python/lamella/*.py python/lamella/py.typed)
add_custom_command(OUTPUT ${package}/__init__.pyi
    COMMAND ${CMAKE_COMMAND} -E copy ${modules} ${package}
    COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/python/write_stub.py ${package}
    DEPENDS ${modules} python/write_stub.py python_library
    COMMENT "Staging the Python package"
    VERBATIM)
add_custom_target(python ALL DEPENDS ${package}/__init__.pyi python_command python_hdf5)

if(SKBUILD)
    add_subdirectory(python wheel)
endif()
