# libquartet_alloc.so. It takes none of quartet_flags: sanitizers and fortified calls would tie it to one C library.

file(GLOB shim_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/shim/*.c)
set(shim_linker_script ${PROJECT_SOURCE_DIR}/src/shim/writable_symbols.ld)

add_library(quartet_alloc SHARED ${shim_sources})
target_include_directories(quartet_alloc PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(quartet_alloc PRIVATE _GNU_SOURCE)
# -g0: with debug information, inlined helpers would show as frames below malloc in every profile.
target_compile_options(quartet_alloc PRIVATE -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wvla
  -O2 -g0 -ffreestanding -fasynchronous-unwind-tables -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE
  -fno-lto -falign-functions=64)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_options(quartet_alloc PRIVATE -mno-outline-atomics)
else()
  # Adds no instruction, only a mark: one library without it would cost a target its shadow stack.
  target_compile_options(quartet_alloc PRIVATE -fcf-protection=return)
endif()
# -nostdlib leaves the few imports without a library name or a version, so any glibc or musl satisfies them.
target_link_options(quartet_alloc PRIVATE -nostdlib -fuse-ld=bfd -fno-sanitize=all
  LINKER:-T,${shim_linker_script},--eh-frame-hdr,--build-id,-z,relro,-z,now,-z,nodelete,-z,noexecstack)
set_target_properties(quartet_alloc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  LINK_DEPENDS ${shim_linker_script})

# The parts that do not replace malloc are also built into their unit tests, with the tests' sanitizers.
function(add_shim_sources_to_tests)
  foreach(part IN ITEMS interval live_table poisson thinning)
    target_sources(shim_${part}_test PRIVATE ${PROJECT_SOURCE_DIR}/src/shim/${part}.c)
  endforeach()
  foreach(part IN ITEMS live_table thinning)
    target_sources(shim_${part}_test PRIVATE ${PROJECT_SOURCE_DIR}/src/shim/poisson.c)
  endforeach()
endfunction()
if(QUARTET_TESTS)
  cmake_language(DEFER CALL add_shim_sources_to_tests)
endif()
