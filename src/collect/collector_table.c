/* The collector of each profile. */
#include "collect/collector_base.h"

static struct collector *lock_collector_new(const struct collector_config *config, struct error *error)
{
    return wait_collector_new(PROFILE_LOCK, config, error);
}

static struct collector *offcpu_collector_new(const struct collector_config *config, struct error *error)
{
    return wait_collector_new(PROFILE_OFFCPU, config, error);
}

typedef struct collector *collector_maker(const struct collector_config *config, struct error *error);

static collector_maker *const makers[] = {
    [PROFILE_CPU] = cpu_collector_new,
    [PROFILE_ALLOC] = alloc_collector_new,
    [PROFILE_LOCK] = lock_collector_new,
    [PROFILE_OFFCPU] = offcpu_collector_new,
};
_Static_assert(ARRAY_LENGTH(makers) == PROFILE_COUNT, "every profile needs a collector");

struct collector *collector_new(enum profile_kind kind, const struct collector_config *config, struct error *error)
{
    return makers[kind](config, error);
}
