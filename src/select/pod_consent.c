#include "select/pod_consent.h"

#include <pthread.h>

#include "base/hash_table.h"

/* It names no process: the pod may turn out to have opted out, and then even that is not to be told. */
static const struct coverage_gap unknown_wish = {
    PROFILES_ALL, COVERAGE_NONE, "some pods were skipped, since the API server has not told whether they opt out",
    "let Quartet list and watch the pods of its --kube-node; its log says what fails"};

struct withheld {
    uint32_t pid;
};

struct pod_consent {
    struct pod_watch *watch;
    pthread_mutex_t mutex; /* guards all below */
    struct hash_table withheld;
    bool has_gap;
};

struct pod_consent *pod_consent_new(struct pod_watch *watch)
{
    struct pod_consent *consent = malloc(sizeof(*consent));
    if (consent)
        *consent = (struct pod_consent){watch, PTHREAD_MUTEX_INITIALIZER, HASH_TABLE_OF(struct withheld, pid), false};
    return consent;
}

void pod_consent_free(struct pod_consent *consent)
{
    if (!consent)
        return;
    hash_table_clear(&consent->withheld);
    pthread_mutex_destroy(&consent->mutex);
    free(consent);
}

bool pod_consent_is_needed(const struct placement *placement)
{
    return placement && placement->is_in_pod;
}

void pod_consent_forget(struct pod_consent *consent, uint32_t pid)
{
    pthread_mutex_lock(&consent->mutex);
    struct withheld *withheld = hash_table_find(&consent->withheld, &pid);
    if (withheld)
        hash_table_remove(&consent->withheld, withheld);
    pthread_mutex_unlock(&consent->mutex);
}

bool pod_consent_allows(struct pod_consent *consent, const struct process_identity *identity)
{
    const struct placement *placement = identity->placement;
    bool opts_out = placement && placement->opts_out;
    if (opts_out || !pod_consent_is_needed(placement) ||
        (placement->knows_pod && pod_watch_is_current(consent->watch))) {
        pod_consent_forget(consent, identity->pid);
        return !opts_out;
    }
    pthread_mutex_lock(&consent->mutex);
    hash_table_insert(&consent->withheld, &identity->pid, NULL);
    consent->has_gap = true;
    pthread_mutex_unlock(&consent->mutex);
    return false;
}

void pod_consent_take_gap(struct pod_consent *consent, struct coverage *coverage)
{
    pthread_mutex_lock(&consent->mutex);
    if (consent->has_gap)
        coverage_add(coverage, NULL, &unknown_wish);
    consent->has_gap = consent->withheld.count > 0;
    pthread_mutex_unlock(&consent->mutex);
}
