/* Finds the method whose code is at an address. */
#pragma once

#include "runtime/dotnet/reader.h"

struct dotnet_code {
    uint64_t start;      /* of the function; 0 in a stub */
    uint64_t method;     /* its MethodDesc; 0 in a stub */
    bool is_collectible; /* it may be freed, and its address used again */
};

/* `range_map` is the address of the runtime's own. False if that could not be read. */
bool dotnet_find_code(struct dotnet_reader *reader, uint64_t range_map, uint64_t address, struct dotnet_code *code);

struct dotnet_method {
    uint64_t module;
    uint32_t row; /* in the module's MethodDef table; 0 for a method that was made while running */
};

struct dotnet_method dotnet_read_method(struct dotnet_reader *reader, uint64_t method);
