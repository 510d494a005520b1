find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  jansson
  libbpf>=1.1
  libcurl
  libdw
  libelf
  liblzma
  libprotobuf-c
  libxxhash
  libzstd
  zlib
)
find_library(IBERTY_LIBRARY NAMES iberty_pic iberty REQUIRED)
