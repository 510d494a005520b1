/*
 * The VM has no list of virtual threads. The class library has, for its thread dumps: each is in one container's set.
 *
 *   the root container       threads that were started by themselves
 *   a registry of others     one for each executor, held by weak references
 *   a thread's own scopes    the subtasks of structured concurrency
 *
 * Each set, and the registry, is a ConcurrentHashMap, whose slots are picked at random. A thread's weight is the
 * product of those of all the picks that led to it.
 *
 * A new thread joins the end of its slot's chain, where in a crowd it hides behind an idle one. But its hash is its id,
 * and ids count up. So such newcomers are looked up by ids that are picked at random, most of them among the latest.
 */
#include "runtime/hotspot/containers.h"

#include <math.h>

#define MAX_CHAIN 256
#define MAX_COUNTERS 1024
#define MAX_RESIZES 3
#define MAX_SCOPES 64
#define MAX_SCOPE_DEPTH 32
#define MAX_PLATFORM_THREADS 32768
#define KEYS_FOR_A_STRAY 32
#define FEWEST_PICKS 4
#define FEWEST_CONTAINERS 64
#define LARGE_CONTAINER_THREADS 64
#define LATEST_IDS 32
#define MOST_NEWCOMER_IDS 65536

struct search {
    const struct java_containers *last;
    struct java_containers found;
    struct java_set_history *history;
    bool is_history_taken;
    struct java_heap *heap;
    struct task_reading *reading;
    const struct java_thread_visitor *visitor;
    uint64_t id_counter; /* its address, or 0 */
    uint64_t next_id;    /* at the beginning */
    long id_hash_votes;
    size_t scope_depth;
    size_t key_count, stray_count; /* of what was taken for a thread or a set, and of what was none */
    bool has_failed;
};

struct set {
    struct search *search;
    struct task_table table;
    double weight;
    void (*visit_key)(struct search *search, uint64_t key, double weight);
};

static size_t count_entries(struct java_heap *heap, uint64_t map)
{
    uint64_t count = java_heap_number(heap, map, FIELD_baseCount, sizeof(uint64_t));
    size_t length;
    uint64_t counters = java_heap_array(heap, java_heap_field(heap, map, FIELD_counterCells), &length);
    for (size_t i = 0; i < MIN(length, MAX_COUNTERS); i++)
        count += java_heap_number(heap, java_heap_load(heap, counters + i * java_heap_reference_bytes(heap)),
                                  FIELD_value, sizeof(uint64_t));
    /* The counters are not read at one moment. */
    return (int64_t)count < 0 ? 1 : count;
}

static void visit_thread(struct search *search, uint64_t thread, double weight);

/* An empty one has no slots. */
static struct set open_set(struct search *search, uint64_t view, double weight,
                           typeof(((struct set *)0)->visit_key) visit)
{
    struct java_heap *heap = search->heap;
    uint64_t map = java_heap_field(heap, view, FIELD_map);
    struct set set = {search,
                      {.slot_bytes = java_heap_reference_bytes(heap),
                       .entry_count = count_entries(heap, map),
                       .entry_weight = visit == visit_thread ? weight : 0},
                      weight,
                      visit};
    search->stray_count += view && !java_heap_class(heap, map)->offsets[FIELD_table];
    if (set.table.entry_count)
        set.table.address = java_heap_array(heap, java_heap_field(heap, map, FIELD_table), &set.table.slot_count);
    return set;
}

/* The ids from `first` to before `end` are the only ones that are visited, or the only ones that are not. */
struct id_filter {
    uint64_t first, end;
    bool excludes;
};

static bool passes(struct java_heap *heap, uint64_t key, struct id_filter filter)
{
    uint64_t id = filter.end ? java_heap_number(heap, key, FIELD_tid, 8) : 0;
    return (id >= filter.first && id < filter.end) != filter.excludes;
}

static void visit_bin(const struct set *set, uint64_t slots, size_t slot, double weight, struct id_filter filter,
                      size_t resizes)
{
    struct java_heap *heap = set->search->heap;
    size_t swapped_count = heap->memory->swapped_count;
    uint64_t node = java_heap_load(heap, slots + slot * set->table.slot_bytes);
    /* While the map grows, a bin that has moved is in two places of a table of twice the length. */
    size_t length;
    uint64_t larger = java_heap_array(heap, java_heap_field(heap, node, FIELD_nextTable), &length);
    if (larger && resizes < MAX_RESIZES) {
        visit_bin(set, larger, slot, weight, filter, resizes + 1);
        visit_bin(set, larger, slot + length / 2, weight, filter, resizes + 1);
        return;
    }
    /* A bin that has become a tree keeps its list. */
    node = java_heap_field(heap, node, FIELD_first) ?: node;
    for (size_t i = 0; node && i < MAX_CHAIN && !task_reading_is_overdue(set->search->reading); i++) {
        uint64_t key = java_heap_field(heap, node, FIELD_key);
        node = java_heap_field(heap, node, FIELD_next);
        if (heap->memory->swapped_count != swapped_count) {
            /* A node leads on to others about half as often as the table is full. */
            double load = fmin((double)set->table.entry_count / (double)set->table.slot_count, 1);
            task_reading_add_swapped(set->search->reading,
                                     set->table.entry_weight > 0 && filter.excludes ? weight * (1 + load / 2) : 0);
            return;
        }
        if (passes(heap, key, filter))
            set->visit_key(set->search, key, weight);
        swapped_count = heap->memory->swapped_count;
    }
}

static size_t slot_of_id(const struct set *set, uint64_t id)
{
    return ((uint32_t)id ^ (uint32_t)id >> 16) & (set->table.slot_count - 1);
}

static bool finds_newcomers(const struct set *set)
{
    return set->table.history && set->search->history->is_hashed_by_id && set->search->next_id;
}

static void visit_slot(void *context, size_t slot, double weight)
{
    const struct set *set = context;
    const struct search *search = set->search;
    struct id_filter filter = {.excludes = true};
    if (finds_newcomers(set) && task_table_is_known(set->table.history, slot)) {
        filter.first = MAX(search->history->newest_id + 1, search->next_id - MIN(search->next_id, MOST_NEWCOMER_IDS));
        filter.end = UINT64_MAX;
    }
    visit_bin(set, set->table.address, slot, set->weight * weight, filter, 0);
}

/* The ids are in bands by their age, each as wide as all before it. */
static void pick_newcomers(const struct set *set)
{
    struct search *search = set->search;
    for (uint64_t age = 0; age < MOST_NEWCOMER_IDS; age = MAX(2 * age, LATEST_IDS)) {
        memory_cache_forget(search->heap->memory);
        uint64_t next_id = memory_cache_number(search->heap->memory, search->id_counter, 8);
        struct task_picks picks = task_picks_of(MAX(age, LATEST_IDS), search->reading->quota / 8);
        for (size_t i = 0; i < picks.count; i++) {
            uint64_t own_age = age + task_picks_draw(search->reading, picks, i), id = next_id - 1 - own_age;
            if (own_age >= next_id || id <= search->history->newest_id)
                return;
            if (!task_table_is_known(set->table.history, slot_of_id(set, id)))
                continue;
            memory_cache_expire(search->heap->memory);
            visit_bin(set, set->table.address, slot_of_id(set, id), set->weight * picks.weight,
                      (struct id_filter){id, id + 1, false}, 0);
        }
    }
}

static void survey_slot(void *context, struct task_census *census, uint32_t slot, uint64_t reference)
{
    struct search *search = ((struct set *)context)->search;
    struct java_heap *heap = search->heap;
    uint64_t node = java_heap_decode(heap, reference);
    for (size_t i = 0; node && i < MAX_CHAIN; i++, node = java_heap_field(heap, node, FIELD_next)) {
        uint64_t thread = java_heap_field(heap, node, FIELD_key);
        if (java_heap_class(heap, thread)->address != heap->classes.virtual_thread)
            return;
        uint64_t id = java_heap_number(heap, thread, FIELD_tid, 8);
        search->history->newest_id = MAX(search->history->newest_id, id);
        search->id_hash_votes += slot_of_id(context, id) == slot ? 1 : -1;
        search->history->is_hashed_by_id = search->id_hash_votes > 0;
        /* One that is on a carrier is not of the crowd. */
        task_census_add(census, slot, search->visitor->signature_of(search->visitor->context, thread) ?: 1);
    }
}

static void pick_from(struct set *set, size_t quota, task_slot_visitor *visit)
{
    struct search *search = set->search;
    if (!search->has_failed &&
        !task_table_sample(search->reading, search->heap->memory, &set->table, quota, visit, set))
        search->has_failed = true;
}

/* It gets the part of the quota that it has of all threads, or an equal part: a small set beside a crowd is the one
 * that serves requests. */
static void sample_threads(struct search *search, uint64_t view, double weight)
{
    struct set set = open_set(search, view, weight, visit_thread);
    double count = (double)set.table.entry_count * weight, quota = (double)search->reading->quota;
    search->found.thread_count += count;
    search->found.largest_count = MAX(search->found.largest_count, set.table.entry_count);
    search->found.set_count += set.table.entry_count > 0;
    if (!search->is_history_taken && set.table.entry_count > search->last->largest_count / 4 * 3) {
        set.table.history = &search->history->table;
        set.table.survey = survey_slot;
        search->is_history_taken = true;
    }
    double share = fmin(count / fmax(search->last->thread_count, 1), 1);
    share = fmax(share, 1 / fmax((double)search->last->set_count, 2));
    pick_from(&set, (size_t)fmax(ceil(share * quota), FEWEST_PICKS), visit_slot);
    if (finds_newcomers(&set) && !search->has_failed)
        pick_newcomers(&set);
}

static void visit_scopes(struct search *search, uint64_t thread, double weight)
{
    struct java_heap *heap = search->heap;
    if (!heap->classes.flock || search->scope_depth == MAX_SCOPE_DEPTH)
        return;
    search->scope_depth++;
    uint64_t scope = java_heap_field(heap, thread, FIELD_headStackableScopes);
    for (size_t i = 0; scope && i < MAX_SCOPES; i++, scope = java_heap_field(heap, scope, FIELD_previous))
        sample_threads(search, java_heap_field(heap, java_heap_field(heap, scope, FIELD_flock), FIELD_threads), weight);
    search->scope_depth--;
}

static void visit_thread(struct search *search, uint64_t thread, double weight)
{
    size_t swapped_count = search->heap->memory->swapped_count;
    const struct java_class *class = java_heap_class(search->heap, thread);
    if (search->heap->memory->swapped_count != swapped_count) {
        task_reading_add_swapped(search->reading, weight);
        return;
    }
    search->key_count++;
    search->stray_count += !class->offsets[FIELD_tid];
    if (class->address != search->heap->classes.virtual_thread)
        return;
    search->visitor->visit(search->visitor->context, thread, weight);
    visit_scopes(search, thread, weight);
}

static void visit_platform_threads(struct search *search)
{
    struct java_heap *heap = search->heap;
    uint64_t list = memory_cache_number(heap->memory, heap->layout.thread_list, 8);
    uint64_t count = memory_cache_number(heap->memory, list + heap->layout.thread_count, 4);
    uint64_t threads = memory_cache_number(heap->memory, list + heap->layout.threads, 8);
    /* The list is freed when a thread starts or ends, so its pages are not left to expire. */
    size_t bytes = MIN(count, MAX_PLATFORM_THREADS) * sizeof(uint64_t);
    uint64_t *copy = bytes ? malloc(bytes) : NULL;
    search->has_failed |= !copy || !memory_cache_read(heap->memory, threads, copy, bytes);
    for (size_t i = 0; copy && !search->has_failed && i < bytes / sizeof(*copy); i++)
        visit_scopes(search, java_heap_load_handle(heap, copy[i] + heap->layout.thread_object), 1);
    free(copy);
}

static void visit_container(struct search *search, uint64_t reference, double weight)
{
    struct java_heap *heap = search->heap;
    uint64_t container = java_heap_field(heap, reference, FIELD_referent);
    /* A scope is registered only if its owner is in no container. */
    uint64_t owner = java_heap_field(heap, container, FIELD_flock) ?: container;
    uint64_t threads =
        java_heap_field(heap, owner, FIELD_threads) ?: java_heap_field(heap, owner, FIELD_virtualThreads);
    if (threads)
        sample_threads(search, threads, weight);
}

static void visit_registered(struct set *registry, size_t slot, double weight)
{
    struct java_containers *found = &registry->search->found;
    double before = found->thread_count;
    visit_slot(registry, slot, weight);
    bool is_noted = false;
    for (size_t i = 0; i < found->large_count; i++)
        is_noted |= found->large_slots[i] == slot;
    if (!is_noted && found->thread_count - before >= LARGE_CONTAINER_THREADS * weight &&
        found->large_count < JAVA_MAX_LARGE_CONTAINERS)
        found->large_slots[found->large_count++] = slot;
}

static void visit_unless_large(void *context, size_t slot, double weight)
{
    struct set *registry = context;
    const struct java_containers *last = registry->search->last;
    for (size_t i = 0; i < last->large_count; i++) {
        if (last->large_slots[i] == slot)
            return;
    }
    visit_registered(registry, slot, weight);
}

/* With an executor for each request, chance would seldom pick the server's own, and then with a vast weight. */
static void sample_registry(struct search *search, uint64_t view)
{
    struct set registry = open_set(search, view, 1, visit_container);
    for (size_t i = 0; i < search->last->large_count; i++) {
        if (search->last->large_slots[i] < registry.table.slot_count)
            visit_registered(&registry, search->last->large_slots[i], 1);
    }
    pick_from(&registry, MAX(search->reading->quota / 2, FEWEST_CONTAINERS), visit_unless_large);
}

bool java_containers_sample(struct java_containers *containers, struct java_set_history *history,
                            struct java_heap *heap, struct task_reading *reading,
                            const struct java_thread_visitor *visitor)
{
    java_classes_find_more(&heap->classes, heap->memory);
    uint64_t class = heap->classes.containers;
    uint64_t root = java_heap_load(heap, java_heap_static(heap, class, FIELD_ROOT_CONTAINER));
    /* The first virtual thread has not started. */
    if (!root)
        return !class || java_heap_static(heap, class, FIELD_ROOT_CONTAINER);
    struct search search = {containers, .history = history, .heap = heap, .reading = reading, .visitor = visitor};
    uint64_t root_threads = java_heap_static(heap, java_heap_class(heap, root)->address, FIELD_VTHREADS);
    search.found.lacks_root = !root_threads;
    search.id_counter =
        memory_cache_number(heap->memory, java_heap_static(heap, heap->classes.identifiers, FIELD_NEXT_TID_OFFSET), 8);
    search.next_id = memory_cache_number(heap->memory, search.id_counter, 8);
    sample_threads(&search, java_heap_load(heap, root_threads), 1);
    sample_registry(&search, java_heap_load(heap, java_heap_static(heap, class, FIELD_CONTAINER_REGISTRY)));
    if (heap->classes.flock)
        visit_platform_threads(&search);
    if (!java_heap_is_still(heap))
        return false;
    *containers = search.found;
    /* Where references lead astray, the count would be too low and nothing would show it. */
    return !search.has_failed && search.stray_count <= search.key_count / KEYS_FOR_A_STRAY &&
           !task_reading_is_overdue(reading);
}
