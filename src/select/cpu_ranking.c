#include "select/cpu_ranking.h"

#include <math.h>

#include "base/macros.h"

#define MEMORY_NS (5.0 * NS_PER_S)
#define LEAD_FACTOR 1.5
#define LEAD_CORES 0.005
/* All are scored in one sweep, about once a second. */
#define SWEEP_NS (500 * NS_PER_MS)

struct candidate {
    uint64_t key;
    size_t members;
    bool leads;
    double cores; /* a moving average, as of `scored_ns` */
    uint64_t scored_ns;
    double earlier_cores; /* before this sweep began to score its members */
    uint64_t sweep_ns;
};

void cpu_ranking_init(struct cpu_ranking *ranking, size_t places)
{
    *ranking = (struct cpu_ranking){.places = places, .candidates = HASH_TABLE_OF(struct candidate, key)};
}

void cpu_ranking_clear(struct cpu_ranking *ranking)
{
    hash_table_clear(&ranking->candidates);
    array_clear(&ranking->leaders);
}

void cpu_ranking_join(struct cpu_ranking *ranking, uint64_t key)
{
    struct candidate *candidate = hash_table_insert(&ranking->candidates, &key, NULL);
    if (candidate)
        candidate->members++;
}

void cpu_ranking_leave(struct cpu_ranking *ranking, uint64_t key)
{
    struct candidate *candidate = hash_table_find(&ranking->candidates, &key);
    if (!candidate || --candidate->members)
        return;
    for (size_t i = 0; candidate->leads && i < ranking->leaders.count; i++) {
        if (ranking->leaders.items[i] == key)
            ranking->leaders.items[i] = ranking->leaders.items[--ranking->leaders.count];
    }
    hash_table_remove(&ranking->candidates, candidate);
}

static double cores_at(const struct candidate *candidate, uint64_t now_ns)
{
    return candidate->cores * exp(-(double)(now_ns - candidate->scored_ns) / MEMORY_NS);
}

/* A challenger must not gain from being scored before the leader, or before some of the leader's members. */
static double standing(const struct candidate *leader)
{
    return MAX(leader->cores, leader->earlier_cores);
}

static void challenge(struct cpu_ranking *ranking, struct candidate *challenger)
{
    size_t place = 0;
    struct candidate *weakest = NULL;
    for (size_t i = 0; i < ranking->leaders.count; i++) {
        struct candidate *leader = hash_table_find(&ranking->candidates, &ranking->leaders.items[i]);
        if (!weakest || standing(leader) < standing(weakest)) {
            weakest = leader;
            place = i;
        }
    }
    if (!weakest || challenger->cores <= LEAD_FACTOR * standing(weakest) + LEAD_CORES)
        return;
    weakest->leads = false;
    challenger->leads = true;
    ranking->leaders.items[place] = challenger->key;
}

bool cpu_ranking_score(struct cpu_ranking *ranking, uint64_t key, uint64_t cpu_ns, uint64_t over_ns, uint64_t now_ns)
{
    struct candidate *candidate = hash_table_find(&ranking->candidates, &key);
    if (!candidate)
        return false;
    if (now_ns - candidate->sweep_ns > SWEEP_NS) {
        candidate->earlier_cores = candidate->cores;
        candidate->sweep_ns = now_ns;
    }
    double span_ns = (double)MAX(over_ns, 1);
    candidate->cores = cores_at(candidate, now_ns) - (double)cpu_ns / span_ns * expm1(-span_ns / MEMORY_NS);
    candidate->scored_ns = now_ns;
    if (!candidate->leads && ranking->leaders.count < ranking->places)
        candidate->leads = array_push(&ranking->leaders, key);
    else if (!candidate->leads && candidate->cores > LEAD_CORES)
        challenge(ranking, candidate);
    return candidate->leads;
}
