#include "process/locator.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/text.h"
#include "process/kube/container_logs.h"
#include "process/kube/pod_watch.h"
#include "process/proc_threads.h"

#define CGROUPS_BYTES 8192
#define MAX_HYPERVISOR_THREADS 64
/* The kubelet links a container's log once it has started it. For a sandbox, it never does. */
#define NAMING_NS (3 * NS_PER_S)

struct known_place {
    XXH128_hash_t digest; /* of its cgroups */
    struct placement *placement;
    uint64_t since_ns; /* its first refresh */
};

struct locator {
    struct locator_config config;
    struct container_logs logs;
    uint64_t pods_generation;
    bool has_news;
    bool awaits_names;
    struct cgroup_facts own;
    struct hash_table places;
};

static bool read_cgroups(uint32_t pid, char text[CGROUPS_BYTES])
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/cgroup", pid);
    return file_read_text(AT_FDCWD, path, text, CGROUPS_BYTES) > 0;
}

/* On cgroup v1, Kata puts only the virtual CPUs of a hypervisor in the pod, and its other threads apart. */
static void prefer_virtual_cpus(uint32_t pid, char text[CGROUPS_BYTES])
{
    id_list tids = {0};
    if (strstr(text, "/kata_overhead/"))
        proc_list_threads(pid, &tids);
    for (size_t i = 0; i < MIN(tids.count, MAX_HYPERVISOR_THREADS); i++) {
        char other[CGROUPS_BYTES];
        if (proc_read_thread_file(pid, tids.items[i], "cgroup", other, sizeof(other)) &&
            cgroup_read_facts(other).pod_uid[0]) {
            memcpy(text, other, sizeof(other));
            break;
        }
    }
    array_clear(&tids);
}

struct locator *locator_new(const struct locator_config *config)
{
    struct locator *locator = calloc(1, sizeof(*locator));
    if (!locator)
        return NULL;
    locator->config = *config;
    locator->places = HASH_TABLE_OF(struct known_place, digest);
    container_logs_init(&locator->logs, config->log_folder);
    char text[CGROUPS_BYTES];
    if (read_cgroups((uint32_t)getpid(), text))
        locator->own = cgroup_read_facts(text);
    return locator;
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    for (size_t i = 0; i < locator->places.count; i++)
        placement_release(((struct known_place *)hash_table_at(&locator->places, i))->placement);
    hash_table_clear(&locator->places);
    container_logs_clear(&locator->logs);
    free(locator);
}

struct building {
    const struct locator *locator;
    const struct cgroup_facts *facts;
    struct placement *placement;
    bool failed;
};

/* The first to give a label wins. */
static void add(struct building *building, const char *key, const char *value)
{
    building->failed |=
        !placement_label(building->placement, key) && !label_list_add(&building->placement->labels, key, value);
}

static void add_pod(void *context, const struct pod *pod)
{
    struct building *building = context;
    const struct locator_config *config = &building->locator->config;
    add(building, "namespace", pod->kube_namespace);
    add(building, "pod", pod->name);
    add(building, "container",
        labels_find(pod->containers.items, pod->containers.count, building->facts->container_id));
    add(building, "workload", pod->workload);
    add(building, "workload_kind", pod->workload_kind);
    for (size_t i = 0; i < config->pod_label_key_count; i++)
        add(building, config->pod_label_keys[i],
            labels_find(pod->labels.items, pod->labels.count, config->pod_label_keys[i]));
    for (size_t i = 0; i < pod->labels.count; i++)
        building->failed |=
            !label_list_add(&building->placement->pod_labels, pod->labels.items[i].key, pod->labels.items[i].value);
    building->placement->knows_pod = true;
    building->placement->opts_out = pod->opts_out;
    building->placement->injection_wish = pod->injection_wish;
}

/* A container's links go with it, and its last samples come after that. */
static void add_container(struct building *building, const struct placement *earlier)
{
    const struct locator *locator = building->locator;
    const struct cgroup_facts *facts = building->facts;
    const struct container_names *names = container_logs_find(&locator->logs, facts->container_id);
    const struct container_names *in_pod = names ? names : container_logs_find_pod(&locator->logs, facts->pod_uid);
    add(building, "container_id", facts->container_id);
    add(building, "namespace", in_pod ? in_pod->kube_namespace : placement_label(earlier, "namespace"));
    add(building, "pod", in_pod ? in_pod->pod : placement_label(earlier, "pod"));
    add(building, "container", names ? names->container : placement_label(earlier, "container"));
    struct pod_clues clues = {facts->container_id, facts->pod_uid, placement_label(building->placement, "namespace"),
                              placement_label(building->placement, "pod")};
    if (locator->config.pods)
        pod_watch_find(locator->config.pods, &clues, add_pod, building);
}

static size_t workload_length(const struct locator *locator, const struct cgroup_facts *facts, const char *pod)
{
    const char *node = locator->config.node;
    if (strlen(facts->pod_uid) != STATIC_POD_UID_LENGTH || !node)
        return pod_workload_length(pod);
    /* The kubelet ends a static pod's name with the node's. */
    size_t length = strlen(pod), suffix = strlen(node) + 1;
    return length > suffix && pod[length - suffix] == '-' && text_ends_with(pod, node) ? length - suffix : length;
}

/* The same for all pods of a workload, and with or without the API server. */
static char *name_service(const struct locator *locator, const struct placement *placement,
                          const struct cgroup_facts *facts)
{
    const char *pod = placement_label(placement, "pod"), *container = placement_label(placement, "container");
    const char *workload = placement_label(placement, "workload"), *unit = facts->unit;
    char name[1024];
    if (pod) {
        int length = (int)(workload ? strlen(workload) : workload_length(locator, facts, pod));
        workload = workload ? workload : pod;
        bool says_more =
            container && (strlen(container) != (size_t)length || strncmp(container, workload, (size_t)length) != 0);
        snprintf(name, sizeof(name), "%s/%.*s%s%s", placement_label(placement, "namespace"), length, workload,
                 says_more ? "/" : "", says_more ? container : "");
        return strdup(name);
    }
    /* What shares Quartet's own unit was only started from the same shell or job. */
    return unit[0] && strcmp(unit, locator->own.unit) != 0
               ? text_clean_copy(unit, strlen(unit) - MIN(strlen(unit), strlen(".service")))
               : NULL;
}

static struct placement *build(const struct locator *locator, const char *cgroups, const struct placement *earlier,
                               bool is_young)
{
    struct cgroup_facts facts = cgroup_read_facts(cgroups);
    struct building building = {locator, &facts, calloc(1, sizeof(struct placement)), false};
    struct placement *placement = building.placement;
    if (!placement)
        return NULL;
    atomic_init(&placement->references, 1);
    placement->cgroups = strdup(cgroups);
    placement->group = strdup(facts.container_id[0] ? facts.container_id : facts.path);
    add(&building, "systemd_unit", facts.unit);
    /* gVisor can put a sandbox in the pod's own cgroup. */
    if (facts.container_id[0] || facts.pod_uid[0])
        add_container(&building, earlier);
    placement->is_in_pod = facts.pod_uid[0] || placement_label(placement, "pod");
    placement->service_name = name_service(locator, placement, &facts);
    placement->awaits_names =
        is_young && facts.pod_uid[0] &&
        (!placement_label(placement, "container") || (locator->config.pods && !placement->knows_pod));
    if (!building.failed && placement->cgroups && placement->group)
        return placement;
    placement_release(placement);
    return NULL;
}

static XXH128_hash_t digest_of(const char *cgroups)
{
    return XXH3_128bits(cgroups, strlen(cgroups));
}

struct placement *locator_find(struct locator *locator, uint32_t pid)
{
    char cgroups[CGROUPS_BYTES];
    if (!read_cgroups(pid, cgroups))
        return NULL;
    prefer_virtual_cpus(pid, cgroups);
    struct known_place wanted = {.digest = digest_of(cgroups)};
    struct known_place *known = hash_table_find(&locator->places, &wanted.digest);
    if (known)
        return placement_hold(known->placement);
    locator->has_news |= container_logs_refresh(&locator->logs);
    wanted.placement = build(locator, cgroups, NULL, true);
    locator->awaits_names |= wanted.placement && wanted.placement->awaits_names;
    known = wanted.placement ? hash_table_insert(&locator->places, &wanted.digest, NULL) : NULL;
    if (known)
        known->placement = placement_hold(wanted.placement);
    return wanted.placement;
}

static bool same_labels(const label_list *a, const label_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i].key, b->items[i].key) == 0 && strcmp(a->items[i].value, b->items[i].value) == 0;
    return same;
}

/* A deleted pod's processes run on for a while, under the wishes that it had. */
static bool is_news(const struct placement *fresh, const struct placement *old)
{
    return fresh && (fresh->knows_pod || !old->knows_pod) &&
           (fresh->knows_pod != old->knows_pod || fresh->awaits_names != old->awaits_names ||
            fresh->opts_out != old->opts_out || fresh->injection_wish != old->injection_wish ||
            !same_labels(&fresh->labels, &old->labels) || !same_labels(&fresh->pod_labels, &old->pod_labels));
}

bool locator_awaits_names(const struct locator *locator)
{
    return locator->awaits_names;
}

bool locator_refresh(struct locator *locator, bool awaited_only, uint64_t now_ns)
{
    uint64_t generation = locator->config.pods ? pod_watch_generation(locator->config.pods) : 0;
    bool may_differ =
        container_logs_refresh(&locator->logs) || locator->has_news || generation != locator->pods_generation;
    locator->pods_generation = generation;
    locator->has_news = may_differ && awaited_only;
    locator->awaits_names = false;
    bool changed = false;
    for (size_t i = locator->places.count; i--;) {
        struct known_place *known = hash_table_at(&locator->places, i);
        struct placement *old = known->placement;
        if (old->references == 1) {
            placement_release(old);
            hash_table_remove(&locator->places, known);
            continue;
        }
        known->since_ns = known->since_ns ? known->since_ns : now_ns;
        bool is_young = now_ns - known->since_ns < NAMING_NS;
        bool is_due = old->awaits_names
                          ? may_differ || !is_young
                          : may_differ && !awaited_only && (old->is_in_pod || placement_label(old, "container_id"));
        struct placement *fresh = is_due ? build(locator, old->cgroups, old, is_young) : NULL;
        bool replaces = is_news(fresh, old);
        if (replaces && !placement_label(old, "container"))
            old->successor = placement_hold(fresh);
        known->placement = replaces ? fresh : old;
        placement_release(replaces ? old : fresh);
        changed |= replaces;
        locator->awaits_names |= is_young && known->placement->awaits_names;
    }
    return changed;
}

struct placement *locator_latest(struct locator *locator, struct placement *placement)
{
    XXH128_hash_t digest = digest_of(placement ? placement->cgroups : "");
    struct known_place *known = hash_table_find(&locator->places, &digest);
    return placement_hold(known ? known->placement : placement);
}
