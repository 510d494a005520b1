/* A window is closed while the next is open, and its planned end can pass before that one is opened. So the gaps that
 * do not stand are kept for three windows. */
#include "model/standing_gaps.h"

#include <pthread.h>

struct standing_gaps {
    pthread_mutex_t mutex;
    struct coverage standing;
    struct coverage previous, open, next;
    struct window window; /* the open one */
    uint64_t previous_start_ns;
};

struct standing_gaps *standing_gaps_new(void)
{
    struct standing_gaps *gaps = malloc(sizeof(*gaps));
    if (gaps)
        *gaps = (struct standing_gaps){.mutex = PTHREAD_MUTEX_INITIALIZER, .window.end_ns = UINT64_MAX};
    return gaps;
}

void standing_gaps_free(struct standing_gaps *gaps)
{
    if (!gaps)
        return;
    coverage_clear(&gaps->standing);
    coverage_clear(&gaps->previous);
    coverage_clear(&gaps->open);
    coverage_clear(&gaps->next);
    pthread_mutex_destroy(&gaps->mutex);
    free(gaps);
}

void standing_gaps_add(struct standing_gaps *gaps, const struct coverage_gap *gap)
{
    if (!gaps)
        return;
    pthread_mutex_lock(&gaps->mutex);
    coverage_add(&gaps->standing, NULL, gap);
    pthread_mutex_unlock(&gaps->mutex);
}

void standing_gaps_remove(struct standing_gaps *gaps, const struct coverage_gap *gap)
{
    if (!gaps)
        return;
    pthread_mutex_lock(&gaps->mutex);
    if (coverage_remove(&gaps->standing, gap))
        coverage_add(&gaps->open, NULL, gap);
    pthread_mutex_unlock(&gaps->mutex);
}

void standing_gaps_add_once(struct standing_gaps *gaps, const struct process_identity *process,
                            const struct coverage_gap *gap)
{
    if (!gaps)
        return;
    pthread_mutex_lock(&gaps->mutex);
    /* What is missed while targets are attached, or in a pause, shows in the window after. */
    coverage_add(gaps->window.profiles ? &gaps->open : &gaps->next, process, gap);
    pthread_mutex_unlock(&gaps->mutex);
}

void standing_gaps_add_between(struct standing_gaps *gaps, const struct process_identity *process,
                               const struct coverage_gap *gap, uint64_t start_ns, uint64_t end_ns)
{
    if (!gaps)
        return;
    pthread_mutex_lock(&gaps->mutex);
    if (start_ns < gaps->window.start_ns && end_ns > gaps->previous_start_ns)
        coverage_add(&gaps->previous, process, gap);
    if (start_ns < gaps->window.end_ns && end_ns > gaps->window.start_ns)
        coverage_add(&gaps->open, process, gap);
    if (end_ns > gaps->window.end_ns)
        coverage_add(&gaps->next, process, gap);
    pthread_mutex_unlock(&gaps->mutex);
}

void standing_gaps_open_window(struct standing_gaps *gaps, const struct window *window)
{
    pthread_mutex_lock(&gaps->mutex);
    coverage_clear(&gaps->previous);
    gaps->previous = gaps->open;
    coverage_merge(&gaps->previous, &gaps->standing);
    gaps->open = gaps->next;
    gaps->next = (struct coverage){0};
    gaps->previous_start_ns = gaps->window.start_ns;
    gaps->window = *window;
    pthread_mutex_unlock(&gaps->mutex);
}

void standing_gaps_copy(struct standing_gaps *gaps, const struct window *window, struct coverage *coverage)
{
    pthread_mutex_lock(&gaps->mutex);
    coverage_merge(coverage, &gaps->standing);
    coverage_merge(coverage, window->start_ns < gaps->window.start_ns ? &gaps->previous : &gaps->open);
    pthread_mutex_unlock(&gaps->mutex);
}
