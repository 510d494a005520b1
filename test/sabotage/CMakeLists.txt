# Quartet with one more thread, which makes its parser fail.
add_executable(quartet_sabotaged saboteur.c)
target_link_libraries(quartet_sabotaged PRIVATE quartet_cli)
target_link_options(quartet_sabotaged PRIVATE -pie LINKER:--wrap=profiler_start)
