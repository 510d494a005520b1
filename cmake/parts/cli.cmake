file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.c)
add_library(quartet_cli OBJECT ${cli_sources})
target_link_libraries(quartet_cli PUBLIC quartet_core)
target_compile_definitions(quartet_cli PRIVATE INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}"
  INSTALL_FULL_LIBDIR="${CMAKE_INSTALL_FULL_LIBDIR}")

add_executable(quartet)
target_link_libraries(quartet PRIVATE quartet_cli)
target_link_options(quartet PRIVATE -pie)
