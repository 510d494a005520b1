/* Asks the Kubernetes API server about one node's pods. One thread at a time. */
#pragma once

#include "process/kube/pod_watch.h"

struct api_client;

/* A request ends with ECANCELED once `cancel_fd` is readable. */
struct api_client *api_client_new(const struct pod_watch_config *config, int cancel_fd, struct error *error);
void api_client_free(struct api_client *client); /* accepts NULL */

/* `query` ends with the name of a parameter, whose `value` is escaped here. `take` gets the reply, or each of its
 * lines as it comes. */
int api_client_get_pods(struct api_client *client, const char *query, const char *value, bool by_line,
                        void (*take)(void *context, const json_t *document), void *context, struct error *error);
