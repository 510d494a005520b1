/* A server, as a sink's destination: cuts each batch into requests, sends them and judges the answers. */
#pragma once

#include "deliver/access_options.h"
#include "deliver/destination.h"

#define UPLOADER_IDENTITY_BYTES 48

struct uploader_config {
    const char *upload; /* as --upload has it */
    size_t position;    /* among the uploads, from 1 */
    const struct access_options *access;
    uint64_t timeout_ns;      /* 0 for the default */
    size_t max_request_bytes; /* 0 for the backend's own */
    struct log *log;
};

/* `identity` gets a file name that stands for the kind, the address and the tenant, whatever the credentials. */
struct destination *uploader_new(const struct uploader_config *config, char identity[UPLOADER_IDENTITY_BYTES],
                                 struct error *error);
