#include "select/leaderboard.h"

#include <math.h>

#include "base/macros.h"

#define MEMORY_NS (5.0 * NS_PER_S)
#define LEAD_FACTOR 1.5
#define LEAD_CORES 0.005
/* All are scored in one sweep, about once a second. */
#define SWEEP_NS (500 * NS_PER_MS)

struct contestant {
    uint64_t key;
    size_t members;
    bool leads;
    double cores; /* a moving average, as of `scored_ns` */
    uint64_t scored_ns;
    double earlier_cores; /* before this sweep began to score its members */
    uint64_t sweep_ns;
};

void leaderboard_init(struct leaderboard *board, size_t places)
{
    *board = (struct leaderboard){.places = places, .contestants = HASH_TABLE_OF(struct contestant, key)};
}

void leaderboard_clear(struct leaderboard *board)
{
    hash_table_clear(&board->contestants);
    array_clear(&board->leaders);
}

void leaderboard_join(struct leaderboard *board, uint64_t key)
{
    struct contestant *contestant = hash_table_insert(&board->contestants, &key, NULL);
    if (contestant)
        contestant->members++;
}

void leaderboard_leave(struct leaderboard *board, uint64_t key)
{
    struct contestant *contestant = hash_table_find(&board->contestants, &key);
    if (!contestant || --contestant->members)
        return;
    for (size_t i = 0; contestant->leads && i < board->leaders.count; i++) {
        if (board->leaders.items[i] == key)
            board->leaders.items[i] = board->leaders.items[--board->leaders.count];
    }
    hash_table_remove(&board->contestants, contestant);
}

static double cores_at(const struct contestant *contestant, uint64_t now_ns)
{
    return contestant->cores * exp(-(double)(now_ns - contestant->scored_ns) / MEMORY_NS);
}

/* A challenger must not gain from being scored before the leader, or before some of the leader's members. */
static double standing(const struct contestant *leader)
{
    return MAX(leader->cores, leader->earlier_cores);
}

static void challenge(struct leaderboard *board, struct contestant *challenger)
{
    size_t place = 0;
    struct contestant *weakest = NULL;
    for (size_t i = 0; i < board->leaders.count; i++) {
        struct contestant *leader = hash_table_find(&board->contestants, &board->leaders.items[i]);
        if (!weakest || standing(leader) < standing(weakest)) {
            weakest = leader;
            place = i;
        }
    }
    if (!weakest || challenger->cores <= LEAD_FACTOR * standing(weakest) + LEAD_CORES)
        return;
    weakest->leads = false;
    challenger->leads = true;
    board->leaders.items[place] = challenger->key;
}

bool leaderboard_score(struct leaderboard *board, uint64_t key, uint64_t cpu_ns, uint64_t over_ns, uint64_t now_ns)
{
    struct contestant *contestant = hash_table_find(&board->contestants, &key);
    if (!contestant)
        return false;
    if (now_ns - contestant->sweep_ns > SWEEP_NS) {
        contestant->earlier_cores = contestant->cores;
        contestant->sweep_ns = now_ns;
    }
    double span_ns = (double)MAX(over_ns, 1);
    contestant->cores = cores_at(contestant, now_ns) - (double)cpu_ns / span_ns * expm1(-span_ns / MEMORY_NS);
    contestant->scored_ns = now_ns;
    if (!contestant->leads && board->leaders.count < board->places)
        contestant->leads = array_push(&board->leaders, key);
    else if (!contestant->leads && contestant->cores > LEAD_CORES)
        challenge(board, contestant);
    return contestant->leads;
}
