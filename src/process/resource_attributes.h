/* A program's OpenTelemetry resource, parsed from its environment or from the context that it publishes. */
#pragma once

#include "model/placement.h"

#define MAX_RESOURCE_LABELS 8

/* Immutable once parsed; its references are thread-safe. */
struct resource_attributes {
    atomic_uint references;
    char *service_name; /* or NULL */
    label_list labels;  /* those that may name a series, the most useful first */
    /* The keys of the entries of its threads' contexts, by their numbers. */
    ARRAY_OF(char *) thread_keys;
};

/* From OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES among strings that each end with a NUL, as does the last byte
 * after `bytes`. NULL if it has neither, and without memory. */
struct resource_attributes *resource_attributes_from_environment(const char *environment, size_t bytes);
/* From a ProcessContext message. NULL if it is malformed, and without memory. */
struct resource_attributes *resource_attributes_from_message(const void *message, size_t bytes);

/* Both accept NULL. */
struct resource_attributes *resource_attributes_hold(struct resource_attributes *attributes);
void resource_attributes_release(struct resource_attributes *attributes);
