find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  jansson
  libbpf>=1.1
  libdw
  libelf
  liblzma
  libprotobuf-c
  libxxhash
  libzstd
  zlib
)
find_library(IBERTY_LIBRARY NAMES iberty_pic iberty REQUIRED)
# Loaded at run time, when an option needs them; the build takes only their headers.
pkg_check_modules(LATE_LIBRARIES REQUIRED libcurl libmicrohttpd>=0.9.71)
include_directories(SYSTEM ${LATE_LIBRARIES_INCLUDE_DIRS})
