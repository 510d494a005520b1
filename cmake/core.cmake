# quartet_flags: how all of the project's C is compiled. quartet_core: every layer below the command line.

set(GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${GENERATED_DIR})

add_library(quartet_flags INTERFACE)
target_compile_definitions(quartet_flags INTERFACE _GNU_SOURCE QUARTET_VERSION="${PROJECT_VERSION}")
target_compile_options(quartet_flags INTERFACE -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wvla
  -Wformat-security -Wno-format-truncation -fstack-protector-strong -fstack-clash-protection)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_options(quartet_flags INTERFACE -mbranch-protection=standard)
else()
  target_compile_options(quartet_flags INTERFACE -fcf-protection=full)
endif()
target_link_options(quartet_flags INTERFACE LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)
target_include_directories(quartet_flags INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(quartet_flags SYSTEM INTERFACE ${GENERATED_DIR})
if(QUARTET_SANITIZE)
  target_compile_options(quartet_flags INTERFACE -fsanitize=${QUARTET_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  target_link_options(quartet_flags INTERFACE -fsanitize=${QUARTET_SANITIZE})
else()
  target_compile_options(quartet_flags INTERFACE $<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2>)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(cli|shim)/|\\.bpf\\.c$")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(FILTER core_sources EXCLUDE REGEX "/src/inject/x86_64/")
endif()
add_library(quartet_core STATIC ${core_sources})
target_link_libraries(quartet_core PUBLIC quartet_flags PkgConfig::LIBRARIES ${IBERTY_LIBRARY} Threads::Threads m
  ${CMAKE_DL_LIBS})
