/*
 * Measured waits stay where they were. They, and the samples, cut the rest of the window into gaps. Each claim then
 * takes free time from the nearest gaps, within a reach that grows for all alike. So the light claims, which say most
 * about their place, are served first, and an error of sampling in one place moves nothing elsewhere.
 */
#include "report/reading/thread_layout.h"

#include "base/macros.h"

#define FIRST_REACH_NS 10000
#define REACH_GROWTH 1.4

enum side {
    EARLIER,
    LATER,
};

/* Claim i lies between the gaps i + 1 and i + 2. The first and the last gap only end a search. */
struct gap {
    int64_t start_ns;
    int64_t end_ns;
    size_t next[2]; /* itself while it has time, or else a gap on that side */
};

struct need {
    uint32_t claim;
    int64_t left_ns;
};

struct layout {
    const struct time_claim *claims;
    struct gap *gaps;
    size_t last_gap;
    struct need *needs;
    size_t need_count;
    int64_t free_ns;
    stretch_list *stretches;
    bool failed;
};

static void add_stretch(struct layout *layout, struct stretch stretch)
{
    layout->failed |= stretch.amount_ns && !array_push(layout->stretches, stretch);
}

static void set_gap(struct layout *layout, size_t index, int64_t start_ns, int64_t end_ns)
{
    size_t step = start_ns == end_ns && index && index < layout->last_gap;
    layout->gaps[index] = (struct gap){start_ns, end_ns, {index - step, index + step}};
}

/* 0 if that side has no free time. */
static size_t find_gap(struct layout *layout, size_t index, enum side side)
{
    struct gap *gaps = layout->gaps;
    while (gaps[index].next[side] != index)
        index = gaps[index].next[side] = gaps[gaps[index].next[side]].next[side];
    return index == layout->last_gap ? 0 : index;
}

static void take_nearest(struct layout *layout, struct need *need, int64_t reach_ns)
{
    const struct time_claim *claim = &layout->claims[need->claim];
    while (need->left_ns) {
        size_t earlier = find_gap(layout, need->claim + 1, EARLIER), later = find_gap(layout, need->claim + 2, LATER);
        int64_t back_ns = earlier ? MAX(claim->start_ns - layout->gaps[earlier].end_ns, 0) : reach_ns;
        int64_t ahead_ns = later ? layout->gaps[later].start_ns - claim->start_ns - claim->length_ns : reach_ns;
        if (MIN(back_ns, ahead_ns) >= reach_ns)
            return;
        size_t index = back_ns <= ahead_ns ? earlier : later;
        struct gap gap = layout->gaps[index];
        int64_t length_ns = MIN(MIN(need->left_ns, gap.end_ns - gap.start_ns), reach_ns - MIN(back_ns, ahead_ns));
        int64_t start_ns = index == earlier ? gap.end_ns - length_ns : gap.start_ns;
        if (index == earlier)
            set_gap(layout, index, gap.start_ns, start_ns);
        else
            set_gap(layout, index, start_ns + length_ns, gap.end_ns);
        add_stretch(layout, (struct stretch){start_ns, length_ns, length_ns, .claim = need->claim});
        need->left_ns -= length_ns;
        layout->free_ns -= length_ns;
    }
}

static void run_round(struct layout *layout, int64_t reach_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < layout->need_count; i++) {
        struct need need = layout->needs[i];
        take_nearest(layout, &need, reach_ns);
        if (need.left_ns)
            layout->needs[kept++] = need;
    }
    layout->need_count = kept;
}

/* No window is as long as the largest. */
static int64_t grown(int64_t reach_ns)
{
    return (int64_t)MIN((double)reach_ns * REACH_GROWTH, 0x1.8p62);
}

static void place_measured(struct layout *layout, size_t count, int64_t window_ns)
{
    int64_t reached_ns = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct time_claim *claim = &layout->claims[i];
        int64_t start_ns = MAX(claim->start_ns, reached_ns);
        int64_t length_ns = MAX(claim->start_ns + claim->length_ns - start_ns, 0);
        set_gap(layout, i + 1, reached_ns, start_ns);
        add_stretch(layout, (struct stretch){start_ns, length_ns, length_ns, i, true});
        layout->free_ns -= length_ns;
        reached_ns = start_ns + length_ns;
        layout->needs[layout->need_count++] = (struct need){i, claim->extra_ns + claim->length_ns - length_ns};
    }
    set_gap(layout, count + 1, reached_ns, window_ns);
    set_gap(layout, count + 2, window_ns, window_ns);
}

static int compare_stretches(const void *first, const void *second)
{
    const struct stretch *a = first, *b = second;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->length_ns > b->length_ns) - (a->length_ns < b->length_ns);
}

static void sort_and_join(stretch_list *stretches)
{
    if (!stretches->count)
        return;
    qsort(stretches->items, stretches->count, sizeof(*stretches->items), compare_stretches);
    struct stretch *last = stretches->items;
    for (const struct stretch *next = last + 1; next < stretches->items + stretches->count; next++) {
        if (next->claim == last->claim && next->is_measured == last->is_measured && next->length_ns &&
            last->length_ns && next->start_ns == last->start_ns + last->length_ns)
            last->amount_ns = last->length_ns += next->length_ns;
        else
            *++last = *next;
    }
    stretches->count = (size_t)(last + 1 - stretches->items);
}

static void place_all(struct layout *layout, size_t count, int64_t window_ns)
{
    place_measured(layout, count, window_ns);
    for (int64_t reach_ns = FIRST_REACH_NS; layout->need_count && layout->free_ns; reach_ns = grown(reach_ns))
        run_round(layout, reach_ns);
    for (const struct need *need = layout->needs; need < layout->needs + layout->need_count; need++)
        add_stretch(layout,
                    (struct stretch){layout->claims[need->claim].start_ns, 0, need->left_ns, .claim = need->claim});
    for (const struct gap *gap = layout->gaps; gap < layout->gaps + layout->last_gap; gap++) {
        int64_t length_ns = gap->end_ns - gap->start_ns;
        add_stretch(layout, (struct stretch){gap->start_ns, length_ns, length_ns, .claim = NO_CLAIM});
    }
    sort_and_join(layout->stretches);
}

bool thread_layout(const struct time_claim *claims, size_t count, int64_t window_ns, stretch_list *stretches)
{
    struct layout layout = {.claims = claims,
                            .gaps = calloc(count + 3, sizeof(struct gap)),
                            .last_gap = count + 2,
                            .needs = calloc(count + 1, sizeof(struct need)),
                            .free_ns = window_ns,
                            .stretches = stretches};
    stretches->count = 0;
    layout.failed = !layout.gaps || !layout.needs;
    if (!layout.failed)
        place_all(&layout, count, window_ns);
    free(layout.gaps);
    free(layout.needs);
    return !layout.failed;
}
