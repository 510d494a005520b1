/* Reads numbers from a .NET process. After one failure all reads give 0, so a caller checks once. One thread. */
#pragma once

#include "process/access.h"
#include "runtime/dotnet/layout.h"

struct dotnet_reader {
    struct process_access *access;
    const struct dotnet_layout *layout;
    bool failed;
    size_t reads;
};

static inline uint64_t dotnet_read(struct dotnet_reader *reader, uint64_t address, size_t bytes)
{
    uint64_t value = 0;
    reader->reads += !reader->failed;
    reader->failed = reader->failed || !process_access_read(reader->access, address, &value, bytes);
    return reader->failed ? 0 : value;
}

static inline uint64_t dotnet_read_pointer(struct dotnet_reader *reader, uint64_t address)
{
    return dotnet_read(reader, address, sizeof(uint64_t));
}
