/*
 * How a sample gets its slices
 *
 * 1. Its amount is divided among its events. Samples that share a list share its slices too, so a part of one wait has
 *    the same mix of them as the whole.
 * 2. A thread's running and waiting are laid out together, and its lock delay apart. So in no range has a thread more
 *    time than the range, however much a drawn wait stands for. What has no events shares the time that is left;
 *    if that is little, it would be left at the window's edges, so it claims evenly spaced places instead.
 * 3. Allocations, and time without a thread, stay where their events are. Without events they cover the window.
 * 4. The layout says how long a thread ran in a range, but only the samples of the range say in what: a slice whose
 *    sample lies outside goes to the nearest one inside. The same holds for drawn waits.
 */
#include "report/reading/sample_slices.h"

#include <math.h>
#include <string.h>

#include "base/hash_table.h"
#include "base/text.h"
#include "report/reading/thread_layout.h"

#define WHOLE_WINDOW_RUN 0
#define NO_LANE UINT32_MAX
/* A wait that stands for no more than this beyond its length is not a drawn one. Such remainders are placed together.
 */
#define ROUNDING_SHARE 0.05
#define GATHERED_NS 1e6
/* A loan is placed at one of its lenders' times for each of these. */
#define LOAN_PART_NS 10e6
#define MAX_LOAN_PARTS 16
#define FILLING_SHARE 0.98
#define MAX_SPREAD_SHARE 0.05 /* of what a thread's samples stand for */
#define SPREAD_PART_NS 200e3
#define MAX_SPREAD_PARTS 64

struct lane {
    struct {
        int64_t tid;
        int64_t is_lock;
    } key;
    uint32_t untimed_run;
    double untimed_ns;
    double measured_ns;
    double extra_ns;
};

struct piece {
    struct time_claim claim;
    uint32_t lane;
    uint32_t run;
    uint32_t waker_tid;
    bool is_cpu;
    double amount;
    double count;
};

struct maker {
    struct sample_slices *out;
    struct hash_table lanes;
    ARRAY_OF(struct piece) pieces;
    ARRAY_OF(struct time_claim) claims;
    stretch_list stretches;
    bool failed;
};

enum value_role value_role_of(const struct value_type *type)
{
    if (text_starts_with(type->type, "inuse_"))
        return VALUE_GAUGE;
    return strcmp(type->unit, "count") == 0 ? VALUE_COUNT : VALUE_AMOUNT;
}

static uint32_t add_run(struct maker *maker)
{
    maker->failed |= !array_push(&maker->out->runs, (struct slice_run){0});
    return maker->failed ? WHOLE_WINDOW_RUN : (uint32_t)maker->out->runs.count - 1;
}

static bool is_in_range(const struct sample_slices *out, int64_t ns)
{
    return ns >= out->from_ns && ns < out->to_ns;
}

static void add_whole(struct maker *maker, struct slice slice)
{
    maker->out->runs.items[slice.owner].amount += slice.amount;
    maker->out->runs.items[slice.owner].count += slice.count;
}

static void keep(struct maker *maker, struct slice slice)
{
    maker->out->runs.items[slice.owner].kept_amount += slice.amount;
    maker->out->runs.items[slice.owner].kept_count += slice.count;
    maker->failed |= (slice.amount > 0 || slice.count > 0) && !array_push(&maker->out->slices, slice);
}

static struct slice clipped(const struct sample_slices *out, struct slice slice)
{
    int64_t start_ns = MAX(slice.start_ns, out->from_ns), end_ns = slice.start_ns + slice.length_ns;
    int64_t length_ns = MAX(MIN(end_ns, out->to_ns) - start_ns, 0);
    double share = slice.length_ns ? (double)length_ns / (double)slice.length_ns : is_in_range(out, slice.start_ns);
    slice.waker_tid = end_ns <= out->to_ns ? slice.waker_tid : 0;
    slice.start_ns = start_ns;
    slice.length_ns = length_ns;
    slice.amount *= share;
    slice.count *= (float)share;
    return slice;
}

static void add_slice(struct maker *maker, struct slice slice)
{
    add_whole(maker, slice);
    keep(maker, clipped(maker->out, slice));
}

static void add_piece(struct maker *maker, struct piece piece)
{
    struct time_claim *claim = &piece.claim;
    int64_t window_ns = maker->out->window_ns;
    claim->start_ns = MIN(claim->start_ns, window_ns - 1);
    claim->length_ns = MIN(claim->length_ns, window_ns - claim->start_ns);
    if (piece.lane == NO_LANE) {
        add_slice(maker, (struct slice){claim->start_ns, claim->length_ns, claim->start_ns, piece.amount,
                                        (float)piece.count, .owner = piece.run});
        return;
    }
    int64_t amount_ns = llround(fmax(fmin(piece.amount, (double)window_ns), 1));
    if (amount_ns < claim->length_ns) {
        claim->start_ns += claim->length_ns - amount_ns;
        claim->length_ns = amount_ns;
    }
    claim->extra_ns = amount_ns - claim->length_ns;
    struct lane *lane = hash_table_at(&maker->lanes, piece.lane);
    lane->measured_ns += (double)claim->length_ns;
    lane->extra_ns += (double)claim->extra_ns;
    maker->failed |= !array_push(&maker->pieces, piece);
}

/* `like` has the amount of the whole list. */
static void add_events(struct maker *maker, const struct timed_event *events, const struct event_list *list,
                       struct piece like)
{
    struct piece remainders = like;
    remainders.amount = 0;
    for (const struct timed_event *event = events; event < events + list->count; event++) {
        struct piece piece = like;
        double length_ns = (double)event->length_ns;
        piece.claim.start_ns = remainders.claim.start_ns = (int64_t)event->start_ns;
        piece.claim.length_ns = (int64_t)event->length_ns;
        piece.waker_tid = event->waker_tid;
        piece.amount = like.amount * event->weight / list->weight;
        piece.count = event->weight / fmax(length_ns, NS_PER_US);
        if (like.lane != NO_LANE && piece.amount > length_ns && piece.amount < (1 + ROUNDING_SHARE) * length_ns) {
            remainders.amount += piece.amount - length_ns;
            piece.amount = length_ns;
        }
        add_piece(maker, piece);
        if (remainders.amount >= (event + 1 < events + list->count ? GATHERED_NS : 1)) {
            add_piece(maker, remainders);
            remainders.amount = 0;
        }
    }
}

static void add_loan(struct maker *maker, const struct timed_event *events, const struct event_list *list,
                     struct piece like)
{
    uint32_t parts = (uint32_t)fmin(1 + like.amount / LOAN_PART_NS, MIN(list->count, MAX_LOAN_PARTS));
    /* Borrowers start at different lenders. */
    double phase = fmod(like.run * (M_SQRT2 - 1), 1), passed = 0;
    like.amount /= parts;
    like.count = 1;
    for (uint32_t part = 0, i = 0; part < parts; part++) {
        while (i + 1 < list->count && passed + events[i].weight < (part + phase) / parts * list->weight)
            passed += events[i++].weight;
        like.claim.start_ns = (int64_t)events[i].start_ns;
        add_piece(maker, like);
    }
}

static uint32_t find_lane(struct maker *maker, enum profile_kind kind, const struct pprof_sample *sample,
                          uint32_t tid_key)
{
    for (size_t i = 0; kind != PROFILE_ALLOC && tid_key && i < sample->label_count; i++) {
        if (sample->labels[i].key != tid_key)
            continue;
        struct lane *lane =
            hash_table_insert(&maker->lanes, (int64_t[]){sample->labels[i].number, kind == PROFILE_LOCK}, NULL);
        maker->failed |= !lane;
        return lane ? hash_table_index(&maker->lanes, lane) : NO_LANE;
    }
    return NO_LANE;
}

static double amount_of(const struct pprof_header *header, const enum value_role *roles, const int64_t *values)
{
    double amount = 0;
    for (size_t i = 0; i < header->sample_type_count; i++)
        amount += roles[i] == VALUE_AMOUNT ? (double)values[i] : 0;
    return fmax(amount, 1);
}

static uint32_t add_untimed(struct maker *maker, uint32_t lane_number, double amount)
{
    if (lane_number == NO_LANE)
        return WHOLE_WINDOW_RUN;
    struct lane *lane = hash_table_at(&maker->lanes, lane_number);
    lane->untimed_ns += amount;
    return lane->untimed_run = lane->untimed_run ?: add_run(maker);
}

/* `of_lists` is zeroed, and gathers the samples of each list. */
static void add_samples(struct maker *maker, enum profile_kind kind, const struct pprof *profile,
                        const struct profile_times *times, struct piece *of_lists)
{
    const struct pprof_header *header = pprof_get_header(profile);
    enum value_role roles[PROFILE_MAX_VALUES];
    for (size_t i = 0; i < header->sample_type_count; i++)
        roles[i] = value_role_of(&header->sample_types[i]);
    uint32_t tid_key = pprof_find_string(profile, "tid");
    for (size_t i = 0; i < pprof_sample_count(profile) && !maker->failed; i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        const struct event_list *list = times_of_sample(times, i);
        struct sample_runs *runs = &maker->out->samples[kind][i];
        struct piece piece = {.is_cpu = kind == PROFILE_CPU, .lane = find_lane(maker, kind, &sample, tid_key)};
        runs->amount = piece.amount = amount_of(header, roles, sample.values);
        runs->timed_share = !list ? 0 : list->is_borrowed ? 1 : 1 - list->untimed_weight / list->weight;
        if (runs->timed_share < 1)
            runs->untimed = add_untimed(maker, piece.lane, runs->amount * (1 - runs->timed_share));
        if (!list)
            continue;
        struct piece *gathered = &of_lists[list - times->lists.items];
        runs->timed = piece.run = gathered->run ?: add_run(maker);
        piece.amount += gathered->amount;
        if (list->is_borrowed)
            add_loan(maker, &times->events.items[list->first], list, piece);
        else
            *gathered = piece;
    }
    for (size_t i = 0; i < times->lists.count && !maker->failed; i++)
        if (of_lists[i].run)
            add_events(maker, &times->events.items[times->lists.items[i].first], &times->lists.items[i], of_lists[i]);
}

static void spread_untimed(struct maker *maker, uint32_t number)
{
    const struct lane *lane = hash_table_at(&maker->lanes, number);
    double window_ns = (double)maker->out->window_ns, phase = fmod(number * (M_SQRT2 - 1), 1);
    if (!lane->untimed_run || lane->untimed_ns > MAX_SPREAD_SHARE * lane->extra_ns ||
        lane->measured_ns + lane->extra_ns + lane->untimed_ns < FILLING_SHARE * window_ns)
        return;
    maker->out->runs.items[lane->untimed_run].is_spread = true;
    int parts = (int)fmin(1 + lane->untimed_ns / SPREAD_PART_NS, MAX_SPREAD_PARTS);
    struct piece piece = {.lane = number, .run = lane->untimed_run, .amount = lane->untimed_ns / parts, .count = 1};
    for (int part = 0; part < parts; part++) {
        piece.claim.start_ns = (int64_t)((part + phase) / parts * window_ns);
        add_piece(maker, piece);
    }
}

/* A thread that began or ended in the window was not there for most of its free time. */
static void add_free_time(struct maker *maker, const struct lane *lane)
{
    const struct stretch *first = maker->stretches.items, *end = first + maker->stretches.count;
    double inner_ns = 0;
    for (const struct stretch *stretch = first + 1; stretch + 1 < end; stretch++)
        inner_ns += stretch->claim == NO_CLAIM ? (double)stretch->length_ns : 0;
    bool is_inner = inner_ns >= FILLING_SHARE * lane->untimed_ns && !lane->key.is_lock;
    for (const struct stretch *stretch = first + is_inner; stretch < end - is_inner; stretch++)
        if (stretch->claim == NO_CLAIM)
            add_slice(maker, (struct slice){stretch->start_ns, stretch->length_ns, stretch->start_ns,
                                            (double)stretch->length_ns, (float)stretch->length_ns,
                                            .owner = lane->untimed_run});
    if (!maker->out->runs.items[lane->untimed_run].amount)
        add_slice(maker, (struct slice){.amount = 1, .count = 1, .owner = lane->untimed_run});
}

static void add_claimed_time(struct maker *maker, const struct piece *pieces, size_t count)
{
    const struct sample_slices *out = maker->out;
    const struct piece *first_inside[2] = {0}, *last_inside[2] = {0}; /* drawn waits, and CPU samples */
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (!piece->claim.extra_ns || !piece->count || out->runs.items[piece->run].is_spread ||
            !is_in_range(out, piece->claim.start_ns))
            continue;
        first_inside[piece->is_cpu] = first_inside[piece->is_cpu] ?: piece;
        last_inside[piece->is_cpu] = piece;
    }
    for (size_t i = 0; i < maker->stretches.count; i++) {
        const struct stretch *stretch = &maker->stretches.items[i];
        if (stretch->claim == NO_CLAIM)
            continue;
        const struct piece *piece = &pieces[stretch->claim];
        double share = (double)stretch->amount_ns / (double)(piece->claim.length_ns + piece->claim.extra_ns);
        struct slice whole = {stretch->start_ns,
                              stretch->length_ns,
                              piece->claim.start_ns,
                              share * piece->amount,
                              (float)(share * piece->count),
                              stretch->is_measured ? piece->waker_tid : 0,
                              stretch->is_measured ? TIMING_MEASURED : TIMING_SAMPLED,
                              .owner = piece->run};
        add_whole(maker, whole);
        struct slice part = clipped(out, whole);
        bool is_inside = is_in_range(out, whole.sample_ns);
        const struct piece *heir = (whole.sample_ns < out->from_ns ? first_inside : last_inside)[piece->is_cpu];
        bool is_sampled = !stretch->is_measured && !out->runs.items[piece->run].is_spread;
        if (is_sampled)
            part.count = is_inside ? whole.count : 0;
        if (is_sampled && !is_inside && heir) {
            part.owner = heir->run;
            part.sample_ns = heir->claim.start_ns;
        }
        keep(maker, part);
    }
}

static int compare_pieces(const void *first, const void *second)
{
    const struct piece *a = first, *b = second;
    if (a->lane != b->lane)
        return a->lane < b->lane ? -1 : 1;
    if (a->claim.start_ns != b->claim.start_ns)
        return a->claim.start_ns < b->claim.start_ns ? -1 : 1;
    return (a->claim.length_ns > b->claim.length_ns) - (a->claim.length_ns < b->claim.length_ns);
}

static void lay_out_lanes(struct maker *maker)
{
    for (uint32_t number = 0; number < maker->lanes.count; number++)
        spread_untimed(maker, number);
    size_t count = maker->pieces.count;
    if (!array_reserve(&maker->claims, count + 1) || !array_reserve(&maker->pieces, count + 1)) {
        maker->failed = true;
        return;
    }
    qsort(maker->pieces.items, count, sizeof(struct piece), compare_pieces);
    for (size_t number = 0, end = 0; number < maker->lanes.count && !maker->failed; number++) {
        const struct lane *lane = hash_table_at(&maker->lanes, number);
        size_t first = end;
        for (; end < count && maker->pieces.items[end].lane == number; end++)
            maker->claims.items[end - first] = maker->pieces.items[end].claim;
        if (!thread_layout(maker->claims.items, end - first, maker->out->window_ns, &maker->stretches)) {
            maker->failed = true;
            return;
        }
        add_claimed_time(maker, &maker->pieces.items[first], end - first);
        if (lane->untimed_run && !maker->out->runs.items[lane->untimed_run].is_spread)
            add_free_time(maker, lane);
    }
}

static int compare_slices(const void *first, const void *second)
{
    const struct slice *a = first, *b = second;
    if (a->owner != b->owner)
        return a->owner < b->owner ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void group_by_run(struct sample_slices *out)
{
    if (out->slices.count)
        qsort(out->slices.items, out->slices.count, sizeof(struct slice), compare_slices);
    for (size_t i = out->slices.count; i-- > 0;) {
        out->runs.items[out->slices.items[i].owner].first = i;
        out->runs.items[out->slices.items[i].owner].length++;
    }
}

int sample_slices_make(struct sample_slices *slices, const struct pprof *const profiles[PROFILE_COUNT],
                       const struct times *times, struct error *error)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        size_t count = times->of[kind].list_of_sample.count;
        if (profiles[kind] && ((count && count != pprof_sample_count(profiles[kind])) ||
                               pprof_get_header(profiles[kind])->sample_type_count > PROFILE_MAX_VALUES))
            return error_set(error, "these are not the times of %s", profile_formats[kind].file_name);
    }
    struct maker maker = {slices, .lanes = HASH_TABLE_OF(struct lane, key)};
    add_run(&maker);
    if (!maker.failed)
        add_slice(&maker, (struct slice){.length_ns = slices->window_ns, .amount = 1, .count = 1});
    for (int kind = 0; kind < PROFILE_COUNT && !maker.failed; kind++) {
        if (!profiles[kind])
            continue;
        struct piece *of_lists = calloc(times->of[kind].lists.count + 1, sizeof(*of_lists));
        slices->samples[kind] = calloc(pprof_sample_count(profiles[kind]) + 1, sizeof(struct sample_runs));
        if (of_lists && slices->samples[kind])
            add_samples(&maker, kind, profiles[kind], &times->of[kind], of_lists);
        else
            maker.failed = true;
        free(of_lists);
    }
    if (!maker.failed)
        lay_out_lanes(&maker);
    group_by_run(slices);
    hash_table_clear(&maker.lanes);
    array_clear(&maker.pieces);
    array_clear(&maker.claims);
    array_clear(&maker.stretches);
    return maker.failed ? error_no_memory(error) : 0;
}

void sample_slices_clear(struct sample_slices *slices)
{
    array_clear(&slices->slices);
    array_clear(&slices->runs);
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        free(slices->samples[kind]);
    *slices = (struct sample_slices){0};
}

enum slice_timing sample_slices_untimed_timing(const struct sample_slices *slices, const struct sample_runs *sample)
{
    double free_ns = slices->runs.items[sample->untimed].amount;
    if (sample->untimed == WHOLE_WINDOW_RUN || slices->runs.items[sample->untimed].is_spread ||
        sample->amount * (1 - sample->timed_share) < FILLING_SHARE * free_ns)
        return TIMING_UNKNOWN;
    return free_ns == (double)slices->window_ns ? TIMING_MEASURED : TIMING_SAMPLED;
}
