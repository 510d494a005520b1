/* The output folder, as a sink's destination. */
#pragma once

#include "deliver/destination.h"

/* Creates the folder and proves that it can be written. `keep_batches` of 0 keeps all. */
struct destination *folder_destination_new(const char *path, size_t keep_batches, struct error *error);
