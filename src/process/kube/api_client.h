/* Asks the Kubernetes API server about one node's pods. One thread at a time. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/log.h"

/* The fields are those of struct pod_watch_config. What they point to outlives the client. */
struct api_client_config {
    struct log *log;
    const char *server;
    const char *node;
    const char *token_file;
    const char *ca_file;
    uint64_t timeout_ns;
};

struct api_client;

/* A request ends with ECANCELED once `cancel_fd` is readable. */
struct api_client *api_client_new(const struct api_client_config *config, int cancel_fd, struct error *error);
void api_client_free(struct api_client *client); /* accepts NULL */

#define API_VERSION_BYTES 64

typedef void api_take_fn(void *context, const json_t *document);

/* `take` gets each pod. Writes the list's version, or "" if it fails. */
int api_client_list_pods(struct api_client *client, char version[API_VERSION_BYTES], api_take_fn *take, void *context,
                         struct error *error);

/* `take` gets each event after that version, until the watch ends, which is well within `timeout_ns`. Fails if it
 * was silent to the end instead. */
int api_client_watch_pods(struct api_client *client, const char *version, api_take_fn *take, void *context,
                          struct error *error);
