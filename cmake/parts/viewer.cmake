# The page that src/report/output/page.c embeds.

set(viewer_folder ${PROJECT_SOURCE_DIR}/src/report/viewer)
set(viewer_page ${GENERATED_DIR}/viewer.html)
set(viewer_bundler ${PROJECT_SOURCE_DIR}/cmake/bundle_viewer.cmake)
file(GLOB viewer_sources CONFIGURE_DEPENDS ${viewer_folder}/*.js ${viewer_folder}/*.css ${viewer_folder}/*.html)
add_custom_command(OUTPUT ${viewer_page}
  COMMAND ${CMAKE_COMMAND} -DVIEWER=${viewer_folder} -DPAGE=${viewer_page} -P ${viewer_bundler}
  DEPENDS ${viewer_sources} ${viewer_bundler} VERBATIM)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/report/output/page.c PROPERTIES
  OBJECT_DEPENDS ${viewer_page} COMPILE_DEFINITIONS VIEWER_PAGE_PATH="${viewer_page}")
