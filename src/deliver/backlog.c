#include "deliver/backlog.h"

#include <sys/queue.h>

#include "base/thread.h"
#include "deliver/spool.h"

struct entry {
    struct waiting_batch waiting; /* a spooled one has its batch only while it is taken */
    TAILQ_ENTRY(entry) link;
    struct spool_item file;
    uint64_t cpu_samples;
    bool spooled;
    bool is_deferred;
    bool wants_spooling; /* the spooler has yet to try */
    bool busy;           /* one thread uses it without the mutex */
};

TAILQ_HEAD(entry_list, entry);

struct backlog {
    struct backlog_config config;
    struct spool *spool; /* or NULL */
    pthread_t spooler;
    bool has_spooler;

    pthread_mutex_t mutex; /* never held across a disk operation, so that a push cannot block */
    pthread_cond_t spooler_wakeup;
    bool stopping;
    struct entry_list entries;
    struct entry_list set_aside; /* kept for the user while there is room */
    uint64_t next_number;
    struct sink_status status;
};

static void entry_free(struct entry *entry)
{
    batch_release(entry->waiting.batch);
    progress_clear(&entry->waiting.progress);
    free(entry);
}

static void leave_queue(struct backlog *backlog, struct entry *entry)
{
    TAILQ_REMOVE(&backlog->entries, entry, link);
    backlog->status.queued--;
    backlog->status.deferred -= entry->is_deferred;
    if (entry->spooled)
        backlog->status.spooled--;
    else
        backlog->status.memory_bytes -= batch_bytes(entry->waiting.batch);
}

static struct entry *oldest_idle(struct backlog *backlog, bool spooled)
{
    struct entry *entry = TAILQ_FIRST(&backlog->entries);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see TAILQ_REMOVE change the head through a pointer. */
    while (entry && (entry->busy || entry->spooled != spooled))
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

/* Called with the mutex, which it drops meanwhile. Files that were set aside go first. */
static bool make_spool_room(struct backlog *backlog, uint64_t bytes)
{
    if (bytes > backlog->config.max_spool_bytes)
        return false;
    while (backlog->status.spool_bytes + bytes > backlog->config.max_spool_bytes) {
        if (backlog->config.never_evicts_files)
            return false;
        struct entry *entry = TAILQ_FIRST(&backlog->set_aside);
        bool evicted = !entry;
        if (entry)
            TAILQ_REMOVE(&backlog->set_aside, entry, link);
        else if ((entry = oldest_idle(backlog, true)))
            leave_queue(backlog, entry);
        else
            return false;
        backlog->status.evicted += evicted;
        backlog->status.dropped_cpu_samples += evicted ? entry->cpu_samples : 0;
        backlog->status.spool_bytes -= entry->file.bytes;
        pthread_mutex_unlock(&backlog->mutex);
        spool_remove(backlog->spool, &entry->file);
        entry_free(entry);
        if (evicted)
            log_warning(backlog->config.log, "%s: the spool is full, so its oldest batch was dropped; see --spool-size",
                        backlog->config.sink_name);
        pthread_mutex_lock(&backlog->mutex);
    }
    return true;
}

/* Called with the mutex, which it drops meanwhile. */
static bool spool_entry(struct backlog *backlog, struct entry *entry)
{
    struct waiting_batch *waiting = &entry->waiting;
    entry->busy = true;
    bool fits = make_spool_room(backlog, spool_bytes_needed(waiting->batch));
    pthread_mutex_unlock(&backlog->mutex);
    struct error error;
    int result =
        fits ? spool_add(backlog->spool, entry->file.number, waiting->batch, &waiting->progress, &entry->file, &error)
             : error_set(&error, "a batch does not fit in --spool-size");
    if (result < 0)
        log_warning(backlog->config.log, "%s; it waits in memory", error.text);
    pthread_mutex_lock(&backlog->mutex);
    entry->busy = entry->wants_spooling = false;
    if (result == 0) {
        entry->spooled = true;
        backlog->status.spooled++;
        backlog->status.spool_bytes += entry->file.bytes;
        backlog->status.memory_bytes -= batch_bytes(waiting->batch);
        batch_release(waiting->batch);
        waiting->batch = NULL;
    }
    backlog->status.spool_write_failures += result < 0;
    wakeup_signal(backlog->config.ready_fd);
    return result == 0;
}

static struct entry *next_to_spool(struct backlog *backlog, bool retry_failed)
{
    if (backlog->status.spooled == backlog->status.queued)
        return NULL;
    struct entry *entry = TAILQ_FIRST(&backlog->entries);
    while (entry && (entry->busy || entry->spooled || !(entry->wants_spooling || retry_failed)))
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

static void *run_spooler(void *argument)
{
    struct backlog *backlog = argument;
    /* Batches that the disk refused get another try once it takes one, and a last one at the end. */
    bool retry_failed = false;
    bool last_round = false;
    pthread_mutex_lock(&backlog->mutex);
    for (;;) {
        struct entry *entry = next_to_spool(backlog, retry_failed);
        if (entry)
            retry_failed = spool_entry(backlog, entry);
        else if (last_round)
            break;
        else if (backlog->stopping)
            retry_failed = last_round = true;
        else
            pthread_cond_wait(&backlog->spooler_wakeup, &backlog->mutex);
    }
    pthread_mutex_unlock(&backlog->mutex);
    return NULL;
}

static int adopt_file(struct backlog *backlog, const struct spool_item *file, struct error *error)
{
    struct entry *entry = malloc(sizeof(*entry));
    if (!entry)
        return error_no_memory(error);
    *entry = (struct entry){.file = *file, .spooled = true};
    bool waits = spool_item_waits(file);
    TAILQ_INSERT_TAIL(waits ? &backlog->entries : &backlog->set_aside, entry, link);
    backlog->status.queued += waits;
    backlog->status.spooled += waits;
    backlog->status.spool_bytes += file->bytes;
    backlog->next_number = file->number + 1;
    return 0;
}

static int open_spool(struct backlog *backlog, struct error *error)
{
    spool_items found = {0};
    backlog->spool = spool_open(backlog->config.spool_root, backlog->config.spool_name, &found, error);
    int result = backlog->spool ? 0 : -1;
    for (size_t i = 0; result == 0 && i < found.count; i++)
        result = adopt_file(backlog, &found.items[i], error);
    array_clear(&found);
    if (result == 0 && backlog->status.queued)
        log_info(backlog->config.log, "%s: %llu batches wait in %s", backlog->config.sink_name,
                 (unsigned long long)backlog->status.queued, spool_path(backlog->spool));
    if (result == 0)
        result = thread_start(&backlog->spooler, "quartet-spool", run_spooler, backlog, error);
    backlog->has_spooler = result == 0;
    return result;
}

struct backlog *backlog_new(const struct backlog_config *config, struct error *error)
{
    struct backlog *backlog = malloc(sizeof(*backlog));
    if (!backlog) {
        error_no_memory(error);
        return NULL;
    }
    *backlog = (struct backlog){.config = *config,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .spooler_wakeup = PTHREAD_COND_INITIALIZER,
                                .next_number = 1};
    TAILQ_INIT(&backlog->entries);
    TAILQ_INIT(&backlog->set_aside);
    if (config->spool_root && open_spool(backlog, error) < 0) {
        backlog_free(backlog);
        return NULL;
    }
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    if (backlog->has_spooler) {
        pthread_mutex_lock(&backlog->mutex);
        backlog->stopping = true;
        pthread_cond_signal(&backlog->spooler_wakeup);
        pthread_mutex_unlock(&backlog->mutex);
        pthread_join(backlog->spooler, NULL);
    }
    TAILQ_CONCAT(&backlog->entries, &backlog->set_aside, link);
    for (struct entry *entry = TAILQ_FIRST(&backlog->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_free(entry);
    }
    spool_close(backlog->spool);
    pthread_cond_destroy(&backlog->spooler_wakeup);
    pthread_mutex_destroy(&backlog->mutex);
    free(backlog);
}

void backlog_push(struct backlog *backlog, struct batch *batch, uint64_t not_before_ns)
{
    struct entry *entry = malloc(sizeof(*entry));
    unsigned evicted = !entry;
    pthread_mutex_lock(&backlog->mutex);
    if (entry) {
        /* The new batch gets in even if it alone is over the limit, or no large batch could ever be delivered. */
        struct entry *oldest;
        while (backlog->status.memory_bytes + batch_bytes(batch) > backlog->config.max_memory_bytes &&
               (oldest = oldest_idle(backlog, false))) {
            leave_queue(backlog, oldest);
            backlog->status.dropped_cpu_samples += oldest->cpu_samples;
            entry_free(oldest);
            evicted++;
        }
        *entry = (struct entry){.waiting = {.batch = batch_hold(batch), .not_before_ns = not_before_ns},
                                .file.number = backlog->next_number++,
                                .cpu_samples = batch->cpu_samples,
                                .wants_spooling = backlog->spool != NULL};
        TAILQ_INSERT_TAIL(&backlog->entries, entry, link);
        backlog->status.queued++;
        backlog->status.memory_bytes += batch_bytes(batch);
    } else {
        backlog->status.dropped_cpu_samples += batch->cpu_samples;
    }
    backlog->status.evicted += evicted;
    pthread_cond_signal(&backlog->spooler_wakeup);
    pthread_mutex_unlock(&backlog->mutex);
    wakeup_signal(backlog->config.ready_fd);
    if (!entry)
        log_warning(backlog->config.log, "%s: a batch was dropped: out of memory", backlog->config.sink_name);
    else if (evicted)
        log_warning(backlog->config.log, "%s: the queue is full, so its oldest batch was dropped",
                    backlog->config.sink_name);
}

/* Ends a taken entry. Its file is removed, or set aside if `why` is not NULL. */
static void end_entry(struct backlog *backlog, struct entry *entry, const enum spool_aside *why, uint64_t *counter)
{
    bool kept = entry->spooled && why;
    if (kept)
        spool_set_aside(backlog->spool, &entry->file, *why);
    else if (entry->spooled)
        spool_remove(backlog->spool, &entry->file);
    pthread_mutex_lock(&backlog->mutex);
    leave_queue(backlog, entry);
    ++*counter;
    backlog->status.dropped_cpu_samples += why ? entry->cpu_samples : 0;
    if (kept) {
        batch_release(entry->waiting.batch);
        entry->waiting.batch = NULL;
        TAILQ_INSERT_TAIL(&backlog->set_aside, entry, link);
    } else {
        backlog->status.spool_bytes -= entry->spooled ? entry->file.bytes : 0;
        entry_free(entry);
    }
    pthread_mutex_unlock(&backlog->mutex);
}

static uint64_t due_ns(const struct entry *entry, enum backlog_choice choice)
{
    return choice == BACKLOG_NEXT_IN_FLUSH ? entry->waiting.flush_not_before_ns : entry->waiting.not_before_ns;
}

static struct entry *choose_next(struct backlog *backlog, enum backlog_choice choice)
{
    struct entry *chosen = NULL;
    for (struct entry *entry = TAILQ_FIRST(&backlog->entries); entry; entry = TAILQ_NEXT(entry, link)) {
        if (!entry->is_deferred)
            return entry;
        if (!chosen || due_ns(entry, choice) < due_ns(chosen, choice))
            chosen = entry;
    }
    return chosen;
}

static struct entry *choose_probe(struct entry *next, enum backlog_choice choice)
{
    struct entry *chosen = NULL;
    for (struct entry *entry = next; entry && (entry = TAILQ_NEXT(entry, link));) {
        if (!entry->is_deferred &&
            (!chosen || choice == BACKLOG_NEW_PROBE || entry->waiting.failures < chosen->waiting.failures))
            chosen = entry;
    }
    return chosen;
}

static struct entry *claim(struct backlog *backlog, enum backlog_choice choice)
{
    pthread_mutex_lock(&backlog->mutex);
    struct entry *entry = choose_next(backlog, choice);
    if (choice == BACKLOG_OLD_PROBE || choice == BACKLOG_NEW_PROBE)
        entry = choose_probe(entry, choice);
    if (entry && (entry->busy || entry->wants_spooling))
        entry = NULL;
    if (entry)
        entry->busy = true;
    pthread_mutex_unlock(&backlog->mutex);
    return entry;
}

struct waiting_batch *backlog_take(struct backlog *backlog, enum backlog_choice choice, struct error *error)
{
    for (;;) {
        error->text[0] = '\0';
        struct entry *entry = claim(backlog, choice);
        if (!entry)
            return NULL;
        struct waiting_batch *waiting = &entry->waiting;
        if (!entry->spooled || (waiting->batch = spool_load(backlog->spool, &entry->file, &waiting->progress, error)))
            return waiting;
        if (error->code == ENOMEM || error->code == EMFILE || error->code == ENFILE) {
            backlog_put_back(backlog, waiting);
            return NULL;
        }
        log_error(backlog->config.log, "%s; the file is set aside", error->text);
        end_entry(backlog, entry, &(enum spool_aside){SPOOL_ASIDE_CORRUPT}, &backlog->status.corrupt);
    }
}

void backlog_settle(struct backlog *backlog, struct waiting_batch *taken, struct item_range range, bool refused)
{
    struct entry *entry = CONTAINER_OF(taken, struct entry, waiting);
    struct error error;
    int result = progress_settle(&taken->progress, range, refused) ? 0 : error_no_memory(&error);
    if (entry->spooled && spool_note_settled(backlog->spool, &entry->file, range, refused, &error) < 0)
        result = -1;
    if (result < 0)
        log_warning(backlog->config.log, "%s; a part of a batch may be sent twice", error.text);
}

void backlog_put_back(struct backlog *backlog, struct waiting_batch *taken)
{
    struct entry *entry = CONTAINER_OF(taken, struct entry, waiting);
    if (entry->spooled) {
        batch_release(taken->batch);
        taken->batch = NULL;
    }
    pthread_mutex_lock(&backlog->mutex);
    entry->busy = false;
    backlog->status.deferred += taken->deferrals && !entry->is_deferred;
    entry->is_deferred = taken->deferrals > 0;
    pthread_cond_signal(&backlog->spooler_wakeup);
    pthread_mutex_unlock(&backlog->mutex);
}

void backlog_finish(struct backlog *backlog, struct waiting_batch *taken, enum fate fate)
{
    struct entry *entry = CONTAINER_OF(taken, struct entry, waiting);
    if (fate == FATE_DELIVERED)
        end_entry(backlog, entry, NULL, &backlog->status.delivered);
    else if (fate == FATE_REFUSED)
        end_entry(backlog, entry, &(enum spool_aside){SPOOL_ASIDE_REFUSED}, &backlog->status.refused);
    else
        end_entry(backlog, entry, &(enum spool_aside){SPOOL_ASIDE_EXPIRED}, &backlog->status.expired);
}

void backlog_read_status(struct backlog *backlog, struct sink_status *status)
{
    pthread_mutex_lock(&backlog->mutex);
    *status = backlog->status;
    pthread_mutex_unlock(&backlog->mutex);
#define ADD_LOSS(name) status->dropped += status->name;
    SINK_LOSSES(ADD_LOSS)
}
