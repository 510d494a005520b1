pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)

file(GLOB support_sources CONFIGURE_DEPENDS unit/support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC unit)
target_link_libraries(test_support PUBLIC quartet_core PkgConfig::CMOCKA)

add_custom_target(unit_tests)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.c)
foreach(source IN LISTS unit_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()
# A second reader of unwind data, to compare with.
target_link_libraries(unwind_rules_test PRIVATE PkgConfig::LIBDW)

# Folders that build programs for the tests to read or to profile.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt unit/fixtures/*/CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
