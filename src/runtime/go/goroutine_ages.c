#include "runtime/go/goroutine_ages.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

/* Times wrap after 17 minutes, which at worst makes an old wait young for a minute. */
#define TICK_NS (16 * NS_PER_MS)
#define OLD_TICKS (10 * NS_PER_S / TICK_NS)
#define OLD_WAIT_TICKS (60 * NS_PER_S / TICK_NS)
#define UNSEEN 0

struct goroutine_age {
    uint8_t id;
    uint8_t suspensions;
    uint16_t since; /* odd, unless UNSEEN */
    uint16_t wait_since;
};

void goroutine_ages_begin(struct goroutine_ages *ages, size_t length, uint64_t now_ns, atomic_size_t *used_bytes,
                          size_t max_bytes)
{
    if (!ages->first_ns) {
        ages->first_ns = now_ns;
        ages->first_length = length;
    }
    ages->now_ticks = (now_ns - ages->first_ns) / TICK_NS;
    if (length <= ages->count)
        return;
    /* Half of what is free, so that one large program leaves room for others. */
    size_t room = (max_bytes - MIN(max_bytes, *used_bytes)) / 2 / sizeof(*ages->items);
    size_t more = MIN(length + length / 8 - ages->count, room);
    if (ages->count + more < length && (!more || ages->count * sizeof(*ages->items) >= max_bytes / 2))
        return;
    struct goroutine_age *items = realloc(ages->items, (ages->count + more) * sizeof(*items));
    if (!items)
        return;
    memset(items + ages->count, 0, more * sizeof(*items));
    ages->items = items;
    ages->count += more;
    *used_bytes += more * sizeof(*items);
}

void goroutine_ages_clear(struct goroutine_ages *ages, atomic_size_t *used_bytes)
{
    *used_bytes -= ages->count * sizeof(*ages->items);
    free(ages->items);
    *ages = (struct goroutine_ages){0};
}

/* Early in a recording, most of it so far is long enough. */
static bool is_old(const struct goroutine_ages *ages, uint16_t *since, uint64_t old_ticks)
{
    uint16_t now = (uint16_t)ages->now_ticks | 1;
    uint64_t age = (uint16_t)(now - *since);
    if (age >= old_ticks)
        *since = (uint16_t)(now - old_ticks) | 1;
    return age + 1 >= old_ticks || 4 * (age + 1) >= 3 * ages->now_ticks;
}

struct goroutine_oldness goroutine_ages_see(struct goroutine_ages *ages, size_t place, const struct goroutine *seen)
{
    if (!ages->now_ticks)
        ages->first_highest_id = MAX(ages->first_highest_id, seen->id);
    /* Without room for its age, one that came during the recording must not pass for idle. */
    if (place >= ages->count)
        return (struct goroutine_oldness){seen->id <= ages->first_highest_id, seen->id <= ages->first_highest_id};
    struct goroutine_age *age = &ages->items[place];
    uint16_t now = (uint16_t)ages->now_ticks | 1;
    /* Where each run cannot be read, some are first met long after the start. */
    bool was_there = age->since == UNSEEN && place < ages->first_length && ages->first_length > 128 * KIB;
    if (age->since == UNSEEN || age->id != (uint8_t)seen->id)
        age->since = age->wait_since = was_there ? (uint16_t)(now - OLD_WAIT_TICKS) | 1 : now;
    else if (age->suspensions != seen->suspensions)
        age->wait_since = now;
    age->id = (uint8_t)seen->id;
    age->suspensions = seen->suspensions;
    return (struct goroutine_oldness){is_old(ages, &age->since, OLD_TICKS),
                                      is_old(ages, &age->wait_since, OLD_WAIT_TICKS)};
}
