# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that the scripts install. "PACKAGE:COMMAND" is skipped where the command exists.

BUILD_PACKAGES=(
    clang:clang
    cmake:cmake
    gcc:gcc
    libbpf-dev
    libc6-dev
    libcurl4-openssl-dev
    libdebuginfod-dev
    libdw-dev
    libelf-dev
    libiberty-dev
    libjansson-dev
    liblzma-dev
    libprotobuf-c-dev
    libxxhash-dev
    ninja-build:ninja
    pkg-config:pkg-config
    protobuf-c-compiler:protoc-c
    zlib1g-dev
)

TEST_PACKAGES=(
    g++:g++
    libcmocka-dev
    redis-server:redis-server
    redis-tools:redis-benchmark
)

LINT_PACKAGES=(
    clang-format:clang-format
    clang-tidy:clang-tidy
    shellcheck:shellcheck
)
