# What scikit-build-core puts into a wheel. It gets here through the whole project, or, from scripts/wheel,
# straight away with a build that is done already.
cmake_minimum_required(VERSION 3.22)
project(lamella_wheel NONE)

set(LAMELLA_BUILD ${CMAKE_BINARY_DIR} CACHE PATH "The build folder in which the package is staged")
set(LAMELLA_NOTICES "" CACHE PATH "A folder with the licences of the libraries that the wheel will bundle")

install(DIRECTORY ${LAMELLA_BUILD}/python/lamella DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT python
    PATTERN __pycache__ EXCLUDE)
install(PROGRAMS ${LAMELLA_BUILD}/python/launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME lamella COMPONENT python)
if(LAMELLA_NOTICES)
    install(DIRECTORY ${LAMELLA_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled COMPONENT python)
endif()
