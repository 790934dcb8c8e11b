# Installs the library, its headers, a CMake package and a pkg-config file. All paths in them are
# relative, so the installed tree can move, as it does inside a wheel.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS irisdex EXPORT irisdex INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/irisdex)
install(EXPORT irisdex NAMESPACE irisdex:: FILE irisdexConfig.cmake DESTINATION ${package})
write_basic_package_version_file(irisdexConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/irisdexConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT BUILD_SHARED_LIBS)
  set(pc_cflags -DIRISDEX_STATIC)
  list(JOIN system_libraries " " pc_libs)
elseif(NOT WIN32)
  set(pc_libs "-Wl,-rpath,\${libdir}")
endif()
configure_file(cmake/irisdex.pc.in irisdex.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/irisdex.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
