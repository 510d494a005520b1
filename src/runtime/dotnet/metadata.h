/* Reads a method's name from its assembly's metadata (ECMA-335, partition II), where the process has that mapped. */
#pragma once

#include "runtime/dotnet/code.h"
#include "runtime/name_cache.h"

/* The name's file is the assembly's. */
bool dotnet_read_name(struct dotnet_reader *reader, struct dotnet_method method, struct cached_name *name);
