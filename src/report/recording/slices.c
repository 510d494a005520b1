#include "report/recording/slices.h"

#include <string.h>

static void drop_before(struct recorded_slices *slices, uint32_t window)
{
    size_t dropped = 0;
    while (dropped < slices->all.count && slices->all.items[dropped].window < window)
        dropped++;
    if (dropped)
        memmove(slices->all.items, slices->all.items + dropped, (slices->all.count -= dropped) * sizeof(struct slice));
    slices->first_window = window;
}

bool recorded_slices_add(struct recorded_slices *slices, struct slice slice)
{
    if (slices->all.count == slices->limit) {
        if (slices->needs_all)
            return false;
        drop_before(slices, slices->all.items[0].window + 1);
    }
    return !recorded_slices_want(slices, slice.window) || array_push(&slices->all, slice);
}

void recorded_slices_note_untimed(struct recorded_slices *slices, uint32_t window)
{
    if (!recorded_slices_want(slices, window))
        return;
    slices->untimed_inputs++;
    if (!slices->needs_all)
        drop_before(slices, window + 1);
}
