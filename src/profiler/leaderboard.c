#include "profiler/leaderboard.h"

#include <math.h>

#include "base/macros.h"

#define MEMORY_NS (5.0 * NS_PER_S)
#define LEAD_FACTOR 1.5
#define LEAD_CORES 0.005

struct contestant {
    uint64_t key;
    size_t members;
    bool leads;
    double cores; /* a moving average, as of `scored_ns` */
    uint64_t scored_ns;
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

static void challenge(struct leaderboard *board, struct contestant *challenger, uint64_t now_ns)
{
    size_t place = 0;
    struct contestant *weakest = NULL;
    for (size_t i = 0; i < board->leaders.count; i++) {
        struct contestant *leader = hash_table_find(&board->contestants, &board->leaders.items[i]);
        if (!weakest || cores_at(leader, now_ns) < cores_at(weakest, now_ns)) {
            weakest = leader;
            place = i;
        }
    }
    if (!weakest || challenger->cores <= LEAD_FACTOR * cores_at(weakest, now_ns) + LEAD_CORES)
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
    double span_ns = (double)MAX(over_ns, 1);
    contestant->cores = cores_at(contestant, now_ns) - (double)cpu_ns / span_ns * expm1(-span_ns / MEMORY_NS);
    contestant->scored_ns = now_ns;
    if (!contestant->leads && board->leaders.count < board->places)
        contestant->leads = array_push(&board->leaders, key);
    else if (!contestant->leads && contestant->cores > LEAD_CORES)
        challenge(board, contestant, now_ns);
    return contestant->leads;
}
