# The libraries behind the file formats.
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.1)
find_package(ZLIB REQUIRED)
find_package(BZip2 REQUIRED)
target_link_libraries(lamella PUBLIC PkgConfig::TIFF ZLIB::ZLIB BZip2::BZip2)
