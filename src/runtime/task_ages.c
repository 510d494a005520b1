#include "runtime/task_ages.h"

#include <string.h>

#include "base/macros.h"

#define OLD_NS (60 * NS_PER_S)
#define LONGEST_STEP_NS (8 * NS_PER_S)

void task_ages_advance(struct task_ages *ages, uint64_t now_ns)
{
    ages->first_ns = ages->first_ns ?: now_ns;
    uint64_t known_ns = now_ns - ages->first_ns, old_ns = MIN(known_ns / 4 * 3, OLD_NS);
    bool is_due =
        !ages->mark_count || now_ns - ages->marks[ages->mark_count - 1].time_ns >= MIN(known_ns / 4, LONGEST_STEP_NS);
    if (is_due && ages->mark_count < ARRAY_LENGTH(ages->marks))
        ages->marks[ages->mark_count++] = (struct task_mark){now_ns, ages->newest};
    while (ages->mark_count && now_ns - ages->marks[0].time_ns >= old_ns) {
        ages->newest_old = ages->marks[0].newest;
        memmove(ages->marks, ages->marks + 1, --ages->mark_count * sizeof(*ages->marks));
    }
}

bool task_ages_see(struct task_ages *ages, uint64_t number)
{
    ages->newest = MAX(ages->newest, number);
    return number && (!ages->first_ns || number <= ages->newest_old);
}
