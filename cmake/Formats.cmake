# The libraries behind the file formats.
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.1)
pkg_check_modules(PNG REQUIRED IMPORTED_TARGET libpng>=1.6.23)
pkg_check_modules(BLOSC REQUIRED IMPORTED_TARGET blosc>=1.16 libzstd liblz4)
find_package(ZLIB REQUIRED)
find_package(BZip2 REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
target_link_libraries(lamella PUBLIC PkgConfig::TIFF PkgConfig::PNG ZLIB::ZLIB BZip2::BZip2 ${DEFLATE_LIBRARY}
    PkgConfig::BLOSC)

# HDF5 is loaded on demand, so the build takes only its headers and the name that it goes by.
pkg_search_module(HDF5 hdf5-serial>=1.10.3 hdf5>=1.10.3)
find_path(HDF5_HEADERS hdf5.h HINTS ${HDF5_INCLUDE_DIRS} REQUIRED)
find_library(HDF5_LIBRARY hdf5 HINTS ${HDF5_LIBRARY_DIRS} REQUIRED)
file(REAL_PATH ${HDF5_LIBRARY} hdf5_file)
get_filename_component(hdf5_folder ${hdf5_file} DIRECTORY)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${hdf5_file} OUTPUT_VARIABLE hdf5_dump)
if(NOT hdf5_dump MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "${hdf5_file} is not a shared library; set HDF5_LIBRARY to one")
endif()
set_source_files_properties(src/io/hdf5_library.c PROPERTIES
    COMPILE_DEFINITIONS "LAM_HDF5_SONAME=\"${CMAKE_MATCH_1}\";LAM_HDF5_FOLDER=\"${hdf5_folder}\"")
target_include_directories(lamella SYSTEM PUBLIC ${HDF5_HEADERS})

include(cmake/Fuzz.cmake)
