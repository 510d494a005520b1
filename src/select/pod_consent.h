/* Keeps a pod from being recorded unless the API server has lately shown that it does not opt out. Thread-safe. */
#pragma once

#include "model/coverage.h"
#include "process/kube/pod_watch.h"

struct pod_consent;

/* The watch outlives it. NULL when out of memory. */
struct pod_consent *pod_consent_new(struct pod_watch *watch);
void pod_consent_free(struct pod_consent *consent); /* accepts NULL */

/* Whether it is a container of a pod. Accepts NULL. */
bool pod_consent_is_needed(const struct placement *placement);

bool pod_consent_allows(struct pod_consent *consent, const struct process_identity *identity);
/* The process has ended, or would not be recorded anyway. */
void pod_consent_forget(struct pod_consent *consent, uint32_t pid);

/* Adds a gap if, since the last call, a process was left out because its pod's wish was not known. */
void pod_consent_take_gap(struct pod_consent *consent, struct coverage *coverage);
