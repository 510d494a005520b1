# libquartet_alloc.so. It takes none of quartet_flags: sanitizers and fortified calls would tie it to one C library.

file(GLOB shim_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/shim/*.c)
set(shim_linker_script ${PROJECT_SOURCE_DIR}/src/shim/writable_symbols.ld)

function(add_sampler name kind)
  add_library(${name} ${kind} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  # -g0: with debug information, inlined helpers would show as frames below malloc in every profile.
  target_compile_options(${name} PRIVATE -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wvla
    -O2 -g0 -ffreestanding -fasynchronous-unwind-tables -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE
    -fno-lto -falign-functions=64)
endfunction()

add_sampler(quartet_alloc SHARED ${shim_sources})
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

# The same sampler as the image that --inject maps into a process; src/inject/x86_64/image.c embeds it.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  file(GLOB injected_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/shim/injected/*.c)
  list(APPEND injected_sources ${shim_sources})
  list(FILTER injected_sources EXCLUDE REGEX "/(preload|next_allocator|interval)\\.c$")
  add_sampler(quartet_injected MODULE ${injected_sources})
  target_compile_definitions(quartet_injected PRIVATE SHIM_INJECTED)
  target_compile_options(quartet_injected PRIVATE -ffunction-sections -fcf-protection=none)
  # These run between any two instructions of a thread, while its vector registers are not saved.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/shim/injected/entry.c
    ${PROJECT_SOURCE_DIR}/src/shim/injected/resumption.c PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
  # One segment of code and one of data, and nothing left for a loader to bind.
  target_link_options(quartet_injected PRIVATE -nostdlib -fuse-ld=bfd -fno-sanitize=all
    LINKER:-e,injected_entry,-Bsymbolic,--gc-sections,--eh-frame-hdr,--build-id,-z,defs,-z,norelro,-z,noseparate-code
    LINKER:-z,noexecstack,-z,max-page-size=4096)
  set_target_properties(quartet_injected PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GENERATED_DIR})
  add_dependencies(quartet_core quartet_injected)
  set(injected_image ${GENERATED_DIR}/libquartet_injected.so)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/inject/x86_64/image.c PROPERTIES
    OBJECT_DEPENDS ${injected_image} COMPILE_DEFINITIONS INJECTED_IMAGE_PATH="${injected_image}")
endif()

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
