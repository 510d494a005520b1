#include "report/analysis/memory_growth.h"

#define NOTABLE_BYTES (1 << 20)
#define NOTABLE_PARTS 100

static void add_point(struct memory_trend *trend, int64_t bytes, int64_t since_ns)
{
    if (bytes == MEMORY_UNKNOWN)
        return;
    if (trend->last_bytes != MEMORY_UNKNOWN) {
        trend->growth_bytes += bytes - trend->last_bytes;
        trend->span_ns += since_ns;
        trend->steps++;
        trend->rises += bytes > trend->last_bytes;
        trend->falls += bytes < trend->last_bytes;
    }
    trend->last_bytes = bytes;
}

struct memory_growth memory_growth_of(const struct memory_history *history)
{
    const struct memory_trend unknown = {.last_bytes = MEMORY_UNKNOWN};
    struct memory_growth growth = {history, unknown, unknown, unknown, 0};
    const struct memory_point *first_live = NULL;
    for (size_t i = 0; i < history->points.count; i++) {
        const struct memory_point *point = &history->points.items[i];
        int64_t since_ns = i ? point->time_ns - point[-1].time_ns : 0;
        add_point(&growth.private, memory_point_private_bytes(point), since_ns);
        add_point(&growth.java, point->java_bytes, since_ns);
        if (!first_live && point->inuse_bytes != MEMORY_UNKNOWN)
            first_live = point;
        if (point->inuse_bytes != MEMORY_UNKNOWN) {
            add_point(&growth.inuse, point->inuse_bytes, since_ns);
            growth.comparable_growth_bytes = memory_point_private_bytes(point) - memory_point_private_bytes(first_live);
        }
    }
    return growth;
}

bool memory_trend_is_notable(const struct memory_trend *trend)
{
    return trend->growth_bytes >= MAX(NOTABLE_BYTES, trend->last_bytes / NOTABLE_PARTS);
}

double memory_growth_explained(const struct memory_growth *growth)
{
    if (growth->comparable_growth_bytes < NOTABLE_BYTES)
        return -1;
    return MIN((double)MAX(growth->inuse.growth_bytes, 0) / (double)growth->comparable_growth_bytes, 1);
}

static int64_t notable_growth(const struct memory_growth *growth)
{
    int64_t private = memory_trend_is_notable(&growth->private) ? growth->private.growth_bytes : 0;
    return memory_trend_is_notable(&growth->java) ? MAX(private, growth->java.growth_bytes) : private;
}

static int compare(const void *left, const void *right)
{
    const struct memory_growth *a = left, *b = right;
    int64_t order = (notable_growth(b) - notable_growth(a))              ?: 
                    (b->private.last_bytes - a->private.last_bytes) ?: (int64_t)a->history->process - b->history->process;
    return (order > 0) - (order < 0);
}

memory_growth_list memory_growth_make(const struct recording *recording, size_t max_count)
{
    memory_growth_list list = {0};
    for (size_t i = 0; i < recording->memory.count; i++)
        recording->catalog->failed |= !array_push(&list, memory_growth_of(hash_table_at(&recording->memory, i)));
    if (list.count)
        qsort(list.items, list.count, sizeof(*list.items), compare);
    list.count = MIN(list.count, max_count);
    return list;
}
