include(GNUInstallDirs)
set(built ${CMAKE_CURRENT_BINARY_DIR})
set(examples ${CMAKE_INSTALL_DOCDIR}/examples)

install(PROGRAMS tidemarkctl TYPE BIN)

configure_file(tidemark.1.in tidemark.1 @ONLY)
configure_file(tidemarkctl.1 tidemarkctl.1 COPYONLY)
foreach(page tidemark.1 tidemarkctl.1)
  file(ARCHIVE_CREATE OUTPUT ${built}/${page}.gz PATHS ${built}/${page} FORMAT raw COMPRESSION GZip)
  install(FILES ${built}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

# Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
install(FILES completions/_tidemark DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES completions/_tidemark DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES completions/tidemark.bash RENAME tidemark
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completions/tidemark.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# Not LIBDIR: systemd reads lib/ on every architecture.
install(FILES systemd/tidemark@.service DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf RENAME tidemark.conf DESTINATION lib/sysusers.d)

install(FILES debian/copyright ../README.md ../CHANGELOG.md TYPE DOC)
if(TIDEMARK_LIBRDKAFKA)
  install(FILES ${TIDEMARK_LIBRDKAFKA}/LICENSES.txt RENAME copyright.librdkafka TYPE DOC)
endif()
install(DIRECTORY ../docs ../examples TYPE DOC)
install(FILES example.toml example.env systemd/postgresql.conf kubernetes/tidemark.yaml
        DESTINATION ${examples})
install(FILES prometheus/alerts.yml prometheus/prometheus.yml grafana/dashboard.json
        DESTINATION ${examples})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Tidemark maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "stream PostgreSQL's committed changes to other systems")
set(CPACK_PACKAGE_DESCRIPTION
    "Tidemark loads tables from a consistent snapshot, follows the WAL, and lets
PostgreSQL forget a change only once every destination holds it durably.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
