add_executable(embedder embedder.c)
target_link_libraries(embedder PRIVATE quartet_shared quartet_flags)
set_target_properties(embedder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
