#include "report/recording/detail.h"

#define SERIES_AT_START 70e3
#define SERIES_OVER_TIME 140e3
#define THREADS_AT_START 3e3
#define THREADS_OVER_TIME 3e3
#define PROMINENT_THREADS_AT_START 35e3
#define PROMINENT_THREADS_OVER_TIME 15e3

struct detail detail_start(const struct catalog *catalog, enum detail_use use)
{
    return (struct detail){.use = use,
                           .keeps_stacks = use == DETAIL_FOR_EXPORT,
                           .earlier_threads = catalog->processes.count + catalog->threads.count};
}

bool detail_has_room(const struct detail *detail, size_t series_count, enum detail_size size)
{
    static const double factors[] = {[DETAIL_SMALL] = 1, [DETAIL_PROMINENT] = 1.15, [DETAIL_LARGE] = 1.3};
    double room = (SERIES_AT_START + SERIES_OVER_TIME * detail->progress) * (detail->use == DETAIL_FOR_PAGE ? 1 : 2);
    return (double)series_count < factors[size] * room;
}

void detail_open_window(struct detail *detail, struct catalog *catalog, size_t window_count, size_t expected_windows,
                        size_t series_count)
{
    detail->progress = (double)window_count / (double)MAX(expected_windows, window_count);
    size_t small = (size_t)(THREADS_AT_START + THREADS_OVER_TIME * detail->progress);
    size_t prominent = (size_t)(PROMINENT_THREADS_AT_START + PROMINENT_THREADS_OVER_TIME * detail->progress);
    /* Each thread multiplies the series, but a few must not be folded for having many stacks. */
    size_t few = (size_t)THREADS_AT_START / 2;
    catalog->room = detail->earlier_threads + (detail_has_room(detail, series_count, DETAIL_SMALL) ? small : few);
    detail->prominent_room =
        detail->earlier_threads + (detail_has_room(detail, series_count, DETAIL_PROMINENT) ? prominent : few);
}
