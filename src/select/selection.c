#include "select/selection.h"

#include <fnmatch.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "options/cgroup_target.h"
#include "process/kube/label_selector.h"
#include "select/pod_consent.h"

#define MAX_SELECTORS 256
#define EXCLUDE "exclude-"
#define SHORTEST_ID_PREFIX 4

struct selector {
    enum selector_kind kind;
    bool excludes;
    char *value;
    struct cgroup_target *cgroup;
};

struct selection {
    bool has_all;     /* every process is a target, with no selector to make it one */
    bool narrows_all; /* so it is while only selectors that narrow are given, since nothing was named */
    bool began_whole; /* and so it is with no selector at all */
    bool has_pod_watch;
    const char *log_folder;
    struct pod_consent *consent; /* or NULL */
    pthread_mutex_t mutex;
    ARRAY_OF(struct selector) selectors;
};

static bool matches_label(const struct selector *selector, const struct process_identity *identity, const char *key)
{
    const char *value = process_identity_label(identity, key);
    return value && fnmatch(selector->value, value, 0) == 0;
}

static bool in_cgroup(const struct selector *selector, const struct process_identity *identity)
{
    return identity->placement && cgroup_target_holds(selector->cgroup, identity->placement->cgroups);
}

static bool in_container(const struct selector *selector, const struct process_identity *identity)
{
    const char *id = process_identity_label(identity, "container_id");
    return matches_label(selector, identity, "container") ||
           (id && strlen(selector->value) >= SHORTEST_ID_PREFIX && text_starts_with(id, selector->value));
}

/* The kernel keeps only the start of a long name. */
static bool has_comm(const struct selector *selector, const struct process_identity *identity)
{
    const char *comm = process_identity_label(identity, "comm");
    return matches_label(selector, identity, "comm") ||
           (comm && strlen(comm) == TASK_NAME_BYTES - 1 && text_starts_with(selector->value, comm));
}

static bool in_namespace(const struct selector *selector, const struct process_identity *identity)
{
    return matches_label(selector, identity, "namespace");
}

static bool in_pod(const struct selector *selector, const struct process_identity *identity)
{
    /* A pod that is not known might match. It is not recorded before it is known, and so it gets its gap. */
    if (!identity->placement || !identity->placement->knows_pod)
        return !selector->excludes && pod_consent_is_needed(identity->placement);
    return label_selector_match(selector->value, &identity->placement->pod_labels, NULL) > 0;
}

static const struct {
    const char *name;
    bool (*matches)(const struct selector *selector, const struct process_identity *identity);
} kinds[SELECTOR_KIND_COUNT] = {
    [SELECTOR_CGROUP] = {"cgroup", in_cgroup},  [SELECTOR_CONTAINER] = {"container", in_container},
    [SELECTOR_COMM] = {"comm", has_comm},       [SELECTOR_NAMESPACE] = {"namespace", in_namespace},
    [SELECTOR_PODS] = {"pod-selector", in_pod},
};

#define KINDS_THAT_ADD (1U << SELECTOR_CGROUP | 1U << SELECTOR_CONTAINER)

static unsigned given_kinds(const struct selection *selection)
{
    unsigned given = 0;
    for (size_t i = 0; i < selection->selectors.count; i++)
        given |= (unsigned)!selection->selectors.items[i].excludes << selection->selectors.items[i].kind;
    return given;
}

/* A container runs for a moment before the kubelet names it, and what is excluded must not be recorded meanwhile. */
static bool may_yet_match(const struct selector *selector, const struct placement *placement)
{
    if (!placement || !placement->awaits_names)
        return false;
    return selector->kind == SELECTOR_PODS
               ? !placement->knows_pod
               : (selector->kind == SELECTOR_NAMESPACE || selector->kind == SELECTOR_CONTAINER) &&
                     !placement_label(placement, kinds[selector->kind].name);
}

static bool is_selected(const struct selection *selection, const struct process_identity *identity, bool is_named)
{
    unsigned given = given_kinds(selection), matched = 0;
    for (size_t i = 0; i < selection->selectors.count; i++) {
        const struct selector *selector = &selection->selectors.items[i];
        if (selector->excludes && may_yet_match(selector, identity->placement))
            return false;
        if (!kinds[selector->kind].matches(selector, identity))
            continue;
        if (selector->excludes)
            return false;
        matched |= 1U << selector->kind;
    }
    bool is_target = selection->has_all || is_named || matched & KINDS_THAT_ADD ||
                     (selection->narrows_all && (given || selection->began_whole) && !(given & KINDS_THAT_ADD));
    return is_target && !(given & ~matched & ~KINDS_THAT_ADD);
}

static void forget(void *context, uint32_t pid)
{
    struct selection *selection = context;
    if (selection->consent)
        pod_consent_forget(selection->consent, pid);
}

static enum process_detail decide(void *context, const struct process_identity *identity)
{
    struct selection *selection = context;
    pthread_mutex_lock(&selection->mutex);
    bool selected = !identity->is_own_parser && is_selected(selection, identity, identity->is_named);
    pthread_mutex_unlock(&selection->mutex);
    if (!selected)
        forget(selection, identity->pid);
    else if (selection->consent)
        selected = pod_consent_allows(selection->consent, identity);
    return selected ? DETAIL_STACKS : DETAIL_NONE;
}

bool selection_chooses(struct selection *selection, const struct process_identity *identity)
{
    pthread_mutex_lock(&selection->mutex);
    bool selected = is_selected(selection, identity, false);
    pthread_mutex_unlock(&selection->mutex);
    return selected;
}

int selection_follow_pods(struct selection *selection, struct pod_watch *watch, struct error *error)
{
    return (selection->consent = pod_consent_new(watch)) ? 0 : error_no_memory(error);
}

void selection_take_gaps(struct selection *selection, struct coverage *coverage)
{
    if (selection->consent)
        pod_consent_take_gap(selection->consent, coverage);
}

struct process_policy selection_policy(struct selection *selection)
{
    return (struct process_policy){.decide = decide, .forget = forget, .context = selection};
}

static void clear_selector(struct selector *selector)
{
    free(selector->value);
    free(selector->cgroup);
}

static int add(struct selection *selection, struct selector selector, const char *value, struct error *error)
{
    if (!value[0])
        return error_set(error, "a selector needs a value");
    if (selector.kind == SELECTOR_PODS && !selection->has_pod_watch)
        return error_set(error, "a pod selector needs --kube-watch, since only the API server knows pods' labels");
    if (selector.kind == SELECTOR_PODS && label_selector_match(value, &(label_list){0}, error) < 0)
        return -1;
    if (selector.kind == SELECTOR_NAMESPACE && !selection->has_pod_watch && access(selection->log_folder, R_OK) < 0)
        return error_set_errno(error, errno, "a namespace selector needs --kube-watch, or the --kube-log-dir %s",
                               selection->log_folder);
    selector.value = strdup(value);
    selector.cgroup = selector.kind == SELECTOR_CGROUP ? malloc(sizeof(*selector.cgroup)) : NULL;
    int status = !selector.value || (selector.kind == SELECTOR_CGROUP && !selector.cgroup) ? error_no_memory(error)
                 : selector.cgroup ? cgroup_target_resolve(selector.cgroup, value, error)
                                   : 0;
    pthread_mutex_lock(&selection->mutex);
    if (status == 0 && selection->selectors.count == MAX_SELECTORS)
        status = error_set(error, "there are %d selectors already", MAX_SELECTORS);
    if (status == 0 && !array_push(&selection->selectors, selector))
        status = error_no_memory(error);
    pthread_mutex_unlock(&selection->mutex);
    if (status != 0)
        clear_selector(&selector);
    return status;
}

static int find_kind(const char *name, struct selector *selector, struct error *error)
{
    *selector = (struct selector){.excludes = strncasecmp(name, EXCLUDE, strlen(EXCLUDE)) == 0};
    for (; selector->kind < SELECTOR_KIND_COUNT; selector->kind++) {
        if (strcasecmp(name + (selector->excludes ? strlen(EXCLUDE) : 0), kinds[selector->kind].name) == 0)
            return 0;
    }
    return error_set(error,
                     "the selectors are cgroup, container, comm, namespace and pod-selector, each also after " EXCLUDE);
}

int selection_add(struct selection *selection, const char *name, const char *value, struct error *error)
{
    struct selector selector;
    if (find_kind(name, &selector, error) < 0)
        return -1;
    if (selection->has_all && !selector.excludes && KINDS_THAT_ADD & 1U << selector.kind)
        return error_set(error, "--all has selected every %s already", kinds[selector.kind].name);
    return add(selection, selector, value, error);
}

int selection_remove(struct selection *selection, const char *name, const char *value, struct error *error)
{
    struct selector wanted;
    if (find_kind(name, &wanted, error) < 0)
        return -1;
    pthread_mutex_lock(&selection->mutex);
    size_t count = selection->selectors.count;
    for (size_t i = count; i--;) {
        struct selector *selector = &selection->selectors.items[i];
        if (selector->kind == wanted.kind && selector->excludes == wanted.excludes &&
            (!value[0] || strcmp(selector->value, value) == 0)) {
            clear_selector(selector);
            *selector = selection->selectors.items[--selection->selectors.count];
        }
    }
    bool removed = selection->selectors.count < count;
    pthread_mutex_unlock(&selection->mutex);
    return removed ? 0 : error_set(error, "there is no such selector");
}

bool selection_is_given(const struct options *options)
{
    size_t count = 0;
    for (int kind = 0; kind < SELECTOR_KIND_COUNT; kind++)
        count += options->selectors[kind].count;
    return count;
}

bool selection_needs_all(struct selection *selection)
{
    pthread_mutex_lock(&selection->mutex);
    bool needs_all = selection->has_all || selection->narrows_all || given_kinds(selection) & KINDS_THAT_ADD;
    pthread_mutex_unlock(&selection->mutex);
    return needs_all;
}

struct selection *selection_new(const struct options *options, bool has_command, struct error *error)
{
    struct selection *selection = malloc(sizeof(*selection));
    if (!selection) {
        error_no_memory(error);
        return NULL;
    }
    *selection = (struct selection){.has_all = options->all && !options->all_is_implied,
                                    .narrows_all = !has_command && !options->pids.count,
                                    .has_pod_watch = options->kube_watch,
                                    .log_folder = options->kube_log_folder,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER};
    int status = 0;
    for (int i = 0; i < 2 * SELECTOR_KIND_COUNT; i++) {
        struct selector selector = {.kind = (enum selector_kind)(i / 2), .excludes = i % 2};
        const text_list *values = &(selector.excludes ? options->exclusions : options->selectors)[selector.kind];
        for (size_t j = 0; status == 0 && j < values->count; j++)
            status = add(selection, selector, values->items[j], error);
    }
    unsigned given = given_kinds(selection);
    selection->began_whole = options->all_is_implied || (given && !(given & KINDS_THAT_ADD));
    if (status == 0)
        return selection;
    selection_free(selection);
    return NULL;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    for (size_t i = 0; i < selection->selectors.count; i++)
        clear_selector(&selection->selectors.items[i]);
    array_clear(&selection->selectors);
    pod_consent_free(selection->consent);
    pthread_mutex_destroy(&selection->mutex);
    free(selection);
}
