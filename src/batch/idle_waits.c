#include "batch/idle_waits.h"

#include <string.h>

#include "batch/stack_clues.h"

#define QUIET_IN_ONE_FUNCTION 0.9
#define QUIET_MOST_RUNNING 0.01
#define QUIET_OF_HISTORY 0.8
/* Shorter sleeps pace some work or retry it. This is a tenth of a second, less what a window's ends cut off. */
#define SHORTEST_TICK_NS (85 * NS_PER_MS)

struct thread_id {
    uint64_t pid;
    uint64_t tid;
};

struct thread_past {
    struct thread_id id;
    uint64_t until_ns;
    uint64_t recorded_ns;
    uint64_t quiet_ns;
};

struct idle_history {
    struct hash_table threads;
};

/* A thread's waits in one of the user's functions. */
struct site {
    struct site_key {
        struct thread_id thread;
        uint64_t function;
    } key;
    double blocked_ns;
    double woken;
    double sleeps;
    double timeouts;
    bool is_deep;
    bool is_home; /* the thread is known to wait for work here */
};

struct thread_waits {
    struct thread_id id;
    struct thread_time_ns time;
    double stackless_ns;
    double stackless_count;
    const struct site *longest;
    bool has_home;
    bool is_quiet;
};

/* Only those with a stack. */
struct like_waits {
    struct like_key {
        uint32_t pid;
        uint32_t variant;
        char thread_name[TASK_NAME_BYTES];
    } key;
    double idle_ns;
    double other_ns;
};

struct wait_row {
    const struct sample_set *set;
    const struct sample_row *row;
    enum wait_kind kind;
};

struct idle_waits {
    struct wait_classifier *classifier;
    struct stack_clues stacks;
    struct hash_table threads;
    struct hash_table sites;
    struct hash_table likes;
    ARRAY_OF(struct wait_row) rows; /* those that can be idle */
};

struct idle_history *idle_history_new(void)
{
    struct idle_history *history = malloc(sizeof(*history));
    if (history)
        history->threads = HASH_TABLE_OF(struct thread_past, id);
    return history;
}

void idle_history_free(struct idle_history *history)
{
    if (history)
        hash_table_clear(&history->threads);
    free(history);
}

static struct thread_id id_of(const struct sample_thread *thread)
{
    return (struct thread_id){thread->process ? thread->process->pid : 0, thread->tid};
}

static struct like_key like_key_of(const struct sample_thread *thread, uint32_t variant)
{
    struct like_key key = {.pid = (uint32_t)id_of(thread).pid, .variant = variant};
    memcpy(key.thread_name, thread->name, sizeof(key.thread_name));
    return key;
}

static enum awaited awaited_of(const struct sample_set *set, struct sample_key key)
{
    return (enum awaited)sample_set_attribute(set, key, ATTRIBUTE_AWAITS).number;
}

enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_OF_STALL,
    EVIDENCE_BY_CALL, /* for work, unless the thread has a home elsewhere */
    EVIDENCE_OF_WORK,
};

static enum evidence evidence_of(const struct sample_set *set, struct sample_key key, enum wait_kind kind,
                                 enum work_clue clue)
{
    enum awaited awaits = awaited_of(set, key);
    if (clue == WORK_CLUE_SCHEDULER || work_is_profilers(sample_set_thread(set, key.thread)->name))
        return EVIDENCE_OF_WORK;
    if (awaits == AWAITS_REPLY || awaits == AWAITS_CLIENT)
        return EVIDENCE_OF_STALL;
    if (awaits == AWAITS_WORK || awaits == AWAITS_PUSH || clue == WORK_CLUE_LOOP)
        return EVIDENCE_OF_WORK;
    return kind == WAIT_POLL || clue == WORK_CLUE_CALL || awaits == AWAITS_INPUT ? EVIDENCE_BY_CALL : EVIDENCE_NONE;
}

static bool add_to_site(struct idle_waits *waits, struct thread_waits *thread, const struct wait_row *entry)
{
    struct sample_key key = entry->row->key;
    double blocked_ns = (double)entry->row->values[WAIT_VALUE_BLOCKED];
    double count = (double)entry->row->values[WAIT_VALUE_COUNT];
    struct stack_clue stack = stack_clues_find(&waits->stacks, entry->set, key.stack);
    enum evidence evidence = evidence_of(entry->set, key, entry->kind, stack.clue);
    if (evidence == EVIDENCE_OF_STALL)
        return true;
    if (!stack.has_frames) {
        thread->stackless_ns += blocked_ns;
        thread->stackless_count += count;
        return true;
    }
    struct site *site = hash_table_insert(&waits->sites, &(struct site_key){thread->id, stack.function}, NULL);
    if (!site)
        return false;
    site->blocked_ns += blocked_ns;
    site->is_deep |= !stack.is_shallow;
    site->is_home |= evidence == EVIDENCE_OF_WORK;
    /* A wait that never ended may be where the thread retired to, as a JVM's main thread does. */
    thread->has_home |= evidence == EVIDENCE_OF_WORK && (count > 0 || wait_is_for_descriptor(entry->kind));
    if (entry->kind == WAIT_TIMER)
        site->sleeps += count;
    else if (awaited_of(entry->set, key) == AWAITS_TIMEOUT)
        site->timeouts += count;
    else
        site->woken += count;
    return true;
}

static bool add_waits(struct idle_waits *waits, const struct sample_set *set)
{
    for (size_t i = 0; set && i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        if (sample_row_is_empty(row) || row->key.variant >= WAIT_ENGINE_KINDS)
            continue;
        struct thread_id id = id_of(sample_set_thread(set, row->key.thread));
        struct thread_waits *thread = hash_table_insert(&waits->threads, &id, NULL);
        if (!thread)
            return false;
        /* A wait for a CPU is blocked while it is throttled. */
        *(row->key.variant == WAIT_CPU ? &thread->time.runnable : &thread->time.blocked) +=
            (double)row->values[WAIT_VALUE_BLOCKED];
        thread->time.runnable += (double)row->values[WAIT_VALUE_RUNNABLE];
        struct wait_row entry = {set, row, wait_classifier_kind(waits->classifier, set, row->key)};
        if (wait_can_be_idle(entry.kind) && !(array_push(&waits->rows, entry) && add_to_site(waits, thread, &entry)))
            return false;
    }
    return true;
}

static void add_running(struct idle_waits *waits, const struct sample_set *set)
{
    for (size_t i = 0; set && i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        struct thread_id id = id_of(sample_set_thread(set, row->key.thread));
        struct thread_waits *thread = hash_table_find(&waits->threads, &id);
        if (thread)
            thread->time.running += (double)row->values[1];
    }
}

static bool is_quiet_in_window(const struct thread_waits *thread)
{
    struct site site = thread->longest ? *thread->longest : (struct site){0};
    double waited_ns = site.blocked_ns + thread->stackless_ns, all_ns = thread->time.blocked + thread->time.running;
    if (!thread->id.tid || thread->time.running > QUIET_MOST_RUNNING * (all_ns + thread->time.runnable) ||
        waited_ns < QUIET_IN_ONE_FUNCTION * all_ns || site.woken > 0 || (thread->has_home && !site.is_home))
        return false;
    /* A server that has more requests than it can handle never waits for one, but its handlers lie deeper. */
    if (site.sleeps > 0)
        return !site.is_deep && site.blocked_ns >= site.sleeps * (double)SHORTEST_TICK_NS;
    return site.timeouts > 0 || !thread->stackless_count;
}

/* A window that was peeked at comes again, and only its new part counts. */
static bool settle_quiet(struct thread_waits *thread, struct idle_history *history, const struct window *window)
{
    thread->is_quiet = is_quiet_in_window(thread);
    if (!history)
        return true;
    struct thread_past *past = hash_table_insert(&history->threads, &thread->id, NULL);
    if (!past)
        return false;
    uint64_t new_ns = wait_overlap(past->until_ns, WAIT_ONGOING, window->start_ns, window->end_ns);
    past->until_ns = MAX(past->until_ns, window->end_ns);
    past->recorded_ns += new_ns;
    past->quiet_ns += thread->is_quiet ? new_ns : 0;
    thread->is_quiet &= (double)past->quiet_ns >= QUIET_OF_HISTORY * (double)past->recorded_ns;
    return true;
}

static bool find_quiet_threads(struct idle_waits *waits, const struct window *window)
{
    for (size_t i = 0; i < waits->sites.count; i++) {
        const struct site *site = hash_table_at(&waits->sites, i);
        struct thread_waits *thread = hash_table_find(&waits->threads, &site->key.thread);
        if (!thread->longest || site->blocked_ns > thread->longest->blocked_ns)
            thread->longest = site;
    }
    struct idle_history *history = waits->classifier->settings->idle_history;
    for (size_t i = 0; i < waits->threads.count; i++) {
        if (!settle_quiet(hash_table_at(&waits->threads, i), history, window))
            return false;
    }
    for (size_t i = history && waits->threads.count ? history->threads.count : 0; i--;) {
        struct thread_past *past = hash_table_at(&history->threads, i);
        if (past->until_ns <= window->start_ns)
            hash_table_remove(&history->threads, past);
    }
    return true;
}

bool idle_waits_has(struct idle_waits *waits, const struct sample_set *set, struct sample_key key, enum wait_kind kind)
{
    if (!wait_can_be_idle(kind) || key.variant >= WAIT_ENGINE_KINDS ||
        wait_classifier_is_gc(waits->classifier, set, key))
        return false;
    struct stack_clue stack = stack_clues_find(&waits->stacks, set, key.stack);
    enum evidence evidence = evidence_of(set, key, kind, stack.clue);
    if (evidence == EVIDENCE_OF_WORK || evidence == EVIDENCE_OF_STALL)
        return evidence == EVIDENCE_OF_WORK;

    const struct sample_thread *owner = sample_set_thread(set, key.thread);
    struct site_key site_key = {id_of(owner), stack.function};
    const struct thread_waits *thread = hash_table_find(&waits->threads, &site_key.thread);
    if (!thread)
        return evidence == EVIDENCE_BY_CALL;
    if (!stack.has_frames) {
        struct like_key like_key = like_key_of(owner, key.variant);
        const struct like_waits *like = hash_table_find(&waits->likes, &like_key);
        return thread->is_quiet || (like ? like->idle_ns > like->other_ns : evidence == EVIDENCE_BY_CALL);
    }
    const struct site *site = hash_table_find(&waits->sites, &site_key);
    if (evidence == EVIDENCE_BY_CALL)
        return !thread->has_home || stack.is_cut || (site && site->is_home);
    return thread->is_quiet && site == thread->longest;
}

static bool sum_idle_time(struct idle_waits *waits, bool with_frames)
{
    for (size_t i = 0; i < waits->rows.count; i++) {
        const struct wait_row *entry = &waits->rows.items[i];
        struct sample_key key = entry->row->key;
        if (stack_clues_find(&waits->stacks, entry->set, key.stack).has_frames != with_frames)
            continue;
        const struct sample_thread *owner = sample_set_thread(entry->set, key.thread);
        double blocked_ns = (double)entry->row->values[WAIT_VALUE_BLOCKED];
        bool is_idle = idle_waits_has(waits, entry->set, key, entry->kind);
        struct thread_id id = id_of(owner);
        if (is_idle && !wait_is_for_descriptor(entry->kind))
            ((struct thread_waits *)hash_table_find(&waits->threads, &id))->time.parked += blocked_ns;
        if (!with_frames)
            continue;
        struct like_key like_key = like_key_of(owner, key.variant);
        struct like_waits *like = hash_table_insert(&waits->likes, &like_key, NULL);
        if (!like)
            return false;
        *(is_idle ? &like->idle_ns : &like->other_ns) += blocked_ns;
    }
    return true;
}

struct idle_waits *idle_waits_new(struct wait_classifier *classifier, const struct closed_window *closed)
{
    struct idle_waits *waits = malloc(sizeof(*waits));
    if (!waits)
        return NULL;
    *waits = (struct idle_waits){.classifier = classifier,
                                 .threads = HASH_TABLE_OF(struct thread_waits, id),
                                 .sites = HASH_TABLE_OF(struct site, key),
                                 .likes = HASH_TABLE_OF(struct like_waits, key)};
    stack_clues_init(&waits->stacks, classifier->symbols);
    if (add_waits(waits, closed->sets[PROFILE_LOCK]) && add_waits(waits, closed->sets[PROFILE_OFFCPU])) {
        add_running(waits, closed->sets[PROFILE_CPU]);
        if (find_quiet_threads(waits, &closed->window) && sum_idle_time(waits, true) && sum_idle_time(waits, false)) {
            array_clear(&waits->rows);
            return waits;
        }
    }
    idle_waits_free(waits);
    return NULL;
}

void idle_waits_free(struct idle_waits *waits)
{
    if (!waits)
        return;
    stack_clues_clear(&waits->stacks);
    hash_table_clear(&waits->threads);
    hash_table_clear(&waits->sites);
    hash_table_clear(&waits->likes);
    array_clear(&waits->rows);
    free(waits);
}

bool idle_waits_thread_rests(const struct idle_waits *waits, const struct sample_thread *thread)
{
    struct thread_id id = id_of(thread);
    const struct thread_waits *found = hash_table_find(&waits->threads, &id);
    return found && work_thread_rests(found->time);
}
