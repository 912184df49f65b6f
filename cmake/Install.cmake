# What `make install` installs, as the components runtime and development. The installed tree may be moved.
if(SKBUILD OR LAMELLA_SANITIZE)
    return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(staged ${PROJECT_BINARY_DIR}/install)

# The manual page and docs/reference.md, from the option tables.
add_executable(manual tools/manual.c tools/markdown.c tools/roff.c
    src/cli/catalog.c src/cli/output.c src/cli/phrases.c)
target_include_directories(manual PRIVATE src)
target_link_libraries(manual PRIVATE lamella_shared PkgConfig::JANSSON)
set_target_properties(manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY tools)
target_link_options(manual PRIVATE LINKER:--disable-new-dtags) # ahead of an installed one in LD_LIBRARY_PATH
add_custom_command(OUTPUT ${staged}/lamella.1 COMMAND manual roff > ${staged}/lamella.1 DEPENDS manual VERBATIM)
add_custom_target(reference COMMAND manual markdown > ${PROJECT_SOURCE_DIR}/docs/reference.md VERBATIM)
add_custom_target(installables ALL DEPENDS command lamella_shared ${staged}/lamella.1)

# Libraries from outside the system's folders, such as a cluster's modules, are found where they were.
set_target_properties(command lamella_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS command COMPONENT runtime)
install(TARGETS lamella_shared EXPORT lamella
    LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${staged}/lamella.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT runtime)
install(FILES README.md LICENSE TYPE DOC COMPONENT runtime)
install(DIRECTORY docs examples TYPE DOC COMPONENT runtime)

function(lamella_install_completion shell folder name)
    install(FILES share/completions/lamella.${shell} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name}
        COMPONENT runtime)
endfunction()
lamella_install_completion(bash bash-completion/completions lamella)
lamella_install_completion(zsh zsh/site-functions _lamella)
lamella_install_completion(fish fish/vendor_completions.d lamella.fish)

install(DIRECTORY include/lamella TYPE INCLUDE COMPONENT development)

# The library's own dependencies are private, so the package is nothing but its target, lamella::lamella.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lamella)
set_target_properties(lamella_shared PROPERTIES EXPORT_NAME lamella)
write_basic_package_version_file(${staged}/lamellaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT lamella NAMESPACE lamella:: FILE lamellaConfig.cmake DESTINATION ${package_folder}
    COMPONENT development)
install(FILES ${staged}/lamellaConfigVersion.cmake DESTINATION ${package_folder} COMPONENT development)

file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" up_to_prefix ${up_to_prefix})
set(prefix "\${prefix}")
cmake_path(APPEND prefix ${CMAKE_INSTALL_LIBDIR} OUTPUT_VARIABLE libdir) # an absolute one replaces the prefix
cmake_path(APPEND prefix ${CMAKE_INSTALL_INCLUDEDIR} OUTPUT_VARIABLE includedir)
configure_file(cmake/lamella.pc.in ${staged}/lamella.pc @ONLY)
install(FILES ${staged}/lamella.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
