/* How much detail a recording may keep, so that its size does not follow its length.
 *
 * Processes and stacks keep coming on a node, and windows are read once, so nothing can be judged by its final total.
 * Instead there is room for a number of threads and of series, part of which opens with each window, so that the last
 * hour is as detailed as the first. What is new and finds no room is folded: a process into its program, a thread into
 * its pool, a stack into its function. What is large in its own window has more room. No value is dropped. */
#pragma once

#include "report/recording/catalog.h"

enum detail_use {
    DETAIL_FOR_PAGE,
    DETAIL_FOR_SUMMARY,
    DETAIL_FOR_EXPORT,
};

enum detail_size {
    DETAIL_SMALL,
    DETAIL_PROMINENT, /* a thread that lasted or was busy */
    DETAIL_LARGE,
};

struct detail {
    enum detail_use use;
    bool keeps_stacks;
    bool has_folded_stacks;
    size_t earlier_threads; /* and processes, of the recording that this is the base of */
    double progress;
    size_t prominent_room; /* for the catalog, while prominent threads are added */
};

struct detail detail_start(const struct catalog *catalog, enum detail_use use);
/* Sets the catalog's room. */
void detail_open_window(struct detail *detail, struct catalog *catalog, size_t window_count, size_t expected_windows,
                        size_t series_count);
bool detail_has_room(const struct detail *detail, size_t series_count, enum detail_size size);
