# Installs the library, its headers, a CMake package and a pkg-config file. All are relocatable.

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

install(TARGETS weft EXPORT weft-targets)
install(DIRECTORY include/weft TYPE INCLUDE)
install(FILES src/inspect/weft-gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_directory})

configure_package_config_file(cmake/weft-config.cmake.in weft-config.cmake
  INSTALL_DESTINATION ${package_directory})
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  DESTINATION ${package_directory})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(WEFT_CONTEXT STREQUAL "boost")
  set(pc_context_library -lboost_context)
endif()
configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
