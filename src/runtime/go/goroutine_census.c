#include "runtime/go/goroutine_census.h"

#include <errno.h>

/* Less than a page, so that no page is read that holds no goroutine. */
#define MAX_GAP_BYTES 2048
#define SPAN_BYTES (16 * KIB)
#define RUNS_TOGETHER 8

struct tally {
    size_t valid;
    size_t invalid;
};

static int compare_listed(const void *left, const void *right)
{
    const struct listed_goroutine *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* They ascend, and lie within SPAN_BYTES. */
static bool read_span(const struct goroutine_census *census, const struct listed_goroutine *listed, size_t count,
                      struct tally *tally)
{
    uint8_t span[SPAN_BYTES];
    uint64_t start = listed[0].address;
    struct memory_range range = {start, listed[count - 1].address - start + GOROUTINE_BYTES};
    if (!process_access_read_if_resident(census->target->access, &range, 1, span)) {
        if (errno == ENODATA && count > 1)
            return read_span(census, listed, count / 2, tally) &&
                   read_span(census, listed + count / 2, count - count / 2, tally);
        if (errno == ENODATA) {
            /* The list keeps those that have ended too, and they are the coldest. So it is not counted. */
            census->reading->has_met_swap = true;
            return true;
        }
        /* A list that is growing can be seen with its new length and its old memory. */
        tally->invalid += count;
        return errno == EFAULT;
    }
    for (size_t i = 0; i < count; i++) {
        struct goroutine goroutine =
            goroutine_decode(census->target->variables->release, listed[i].address, span + (listed[i].address - start));
        tally->invalid += goroutine.state == GOROUTINE_INVALID;
        tally->valid += goroutine.state == GOROUTINE_SUSPENDED;
        if (goroutine.state == GOROUTINE_SUSPENDED && !census->visit(census->context, listed[i], &goroutine))
            return false;
    }
    return true;
}

/* Those of `pick_count` picks that follow one another in the list. */
static bool read_runs(const struct goroutine_census *census, size_t pick, size_t pick_count, struct tally *tally)
{
    size_t place = census->picks->items[pick].first, count = MIN(census->length - place, pick_count * GOROUTINE_RUN);
    uint64_t addresses[RUNS_TOGETHER * GOROUTINE_RUN];
    struct memory_range range = {census->list + place * sizeof(*addresses), count * sizeof(*addresses)};
    if (!process_access_read_if_resident(census->target->access, &range, 1, addresses)) {
        census->reading->has_met_swap |= errno == ENODATA;
        return errno == ENODATA;
    }
    struct listed_goroutine listed[ARRAY_LENGTH(addresses)];
    for (size_t i = 0; i < count; i++)
        listed[i] =
            (struct listed_goroutine){addresses[i], (uint32_t)(place + i), (uint32_t)(pick + i / GOROUTINE_RUN)};
    qsort(listed, count, sizeof(*listed), compare_listed);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && listed[end].address - listed[end - 1].address <= MAX_GAP_BYTES &&
               listed[end].address - listed[first].address <= SPAN_BYTES - GOROUTINE_BYTES)
            end++;
        if (task_reading_is_overdue(census->reading) || !read_span(census, listed + first, end - first, tally))
            return false;
    }
    return true;
}

bool goroutine_census_take(const struct goroutine_census *census)
{
    const goroutine_pick_list *picks = census->picks;
    struct tally tally = {0};
    for (size_t first = 0, end = 1; first < picks->count; first = end++) {
        while (end < MIN(picks->count, first + RUNS_TOGETHER) &&
               picks->items[end].first == picks->items[end - 1].first + GOROUTINE_RUN)
            end++;
        if (!read_runs(census, first, end - first, &tally))
            return false;
    }
    /* One in the middle of a change can look invalid; many mean that this is not the list. */
    return tally.invalid <= tally.valid / 8;
}
