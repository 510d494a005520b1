# The fuzz targets. fuzz_targets_test runs them with any compiler; scripts/fuzz builds quartet_fuzz, with libFuzzer.

# The readers of machine code once more, for the processor that this is not.
set(by_processor unwind/infer_arm64.c unwind/infer_x86_64.c base/arch/branch.c base/arch/data_references.c
  base/arch/frame_code.c)
list(TRANSFORM by_processor PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(other_processor STATIC EXCLUDE_FROM_ALL ${by_processor})
target_compile_options(other_processor PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/other_processor.h)
target_link_libraries(other_processor PUBLIC quartet_core)
set_target_properties(other_processor PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# The input stands in for another process's memory and /proc files, and no profiler runs behind the commands.
set(replaced process_access_read process_access_read_ranges process_access_read_resident
  process_access_read_if_resident file_read_text elf_file_find_export
  profiler_change profiler_enable_all profiler_select profiler_restart
  profiler_snapshot profiler_end profiler_status profiler_options status_json)
list(TRANSFORM replaced PREPEND LINKER:--wrap=)

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets OBJECT fuzz.c made_elf.c fake_process.c ${target_sources})
target_include_directories(fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fuzz_targets PUBLIC test_support other_processor)
target_link_options(fuzz_targets INTERFACE ${replaced})

target_link_libraries(fuzz_findings_test PRIVATE fuzz_targets)
target_link_libraries(fuzz_targets_test PRIVATE fuzz_targets)
target_compile_definitions(fuzz_targets_test PRIVATE FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")
add_dependencies(fuzz_targets_test symbol_fixtures_native)

# Compiled in every build, so that the linter knows its flags.
add_library(fuzz_entry OBJECT libfuzzer.c)
target_link_libraries(fuzz_entry PRIVATE fuzz_targets)

if(QUARTET_SANITIZE MATCHES fuzzer)
  add_executable(quartet_fuzz)
  target_link_libraries(quartet_fuzz PRIVATE fuzz_entry fuzz_targets)
  target_link_options(quartet_fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(quartet_fuzz symbol_fixtures_native)
endif()

target_link_libraries(windows_property_test PRIVATE fake_engine)
