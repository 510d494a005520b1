/*
 * Twenty goroutines that queue for a lock matter more than the 100,000 beside them that wait for work, and an even
 * sample would seldom meet one. So every zone is read once, when it appears. After that a part of the quota is spread
 * evenly, and the rest goes where rare kinds of goroutine have been. Each zone's chance is fixed before the
 * reading, and what is found counts by its inverse, so the choice changes the error and never the mean.
 */
#include "runtime/go/goroutine_zones.h"

#include <math.h>

#define MAX_ZONES 4096
#define FEWEST_RUNS 16
#define SCORE_DECAY 0.9F
#define EVEN_SHARE 0.25
#define MOST_RUNS_FOR_A_KIND 16
#define FILLING_ROUNDS 3

static bool resize(struct goroutine_zones *zones, size_t run_count)
{
    zones->runs_in_a_zone = zones->runs_in_a_zone ?: 1;
    while (run_count > MAX_ZONES * zones->runs_in_a_zone) {
        float *scores = zones->scores.items;
        for (size_t i = 0; i < zones->scores.count; i++)
            scores[i / 2] = scores[i] + (i % 2 ? scores[i / 2] : 0);
        zones->scores.count = (zones->scores.count + 1) / 2;
        zones->seen_count /= 2;
        zones->runs_in_a_zone *= 2;
    }
    size_t count = (run_count + zones->runs_in_a_zone - 1) / zones->runs_in_a_zone;
    if (!array_reserve(&zones->scores, count))
        return false;
    while (zones->scores.count < count)
        zones->scores.items[zones->scores.count++] = 0;
    zones->scores.count = count;
    zones->seen_count = MIN(zones->seen_count, count);
    return true;
}

/* The chance for each unit of score that spends `runs`. A zone that is certain passes its excess on to the others. */
static double find_scale(const struct goroutine_zones *zones, double runs)
{
    double scale = 0;
    for (int round = 0; round < FILLING_ROUNDS; round++) {
        double left = runs, sum = 0;
        for (size_t i = 0; i < zones->seen_count; i++) {
            bool is_certain = zones->scores.items[i] * scale >= 1;
            left -= is_certain;
            sum += is_certain ? 0 : zones->scores.items[i];
        }
        if (left <= 0 || sum <= 0)
            break;
        scale = left / sum;
    }
    return fmin(scale, MOST_RUNS_FOR_A_KIND);
}

bool goroutine_zones_pick(struct goroutine_zones *zones, size_t length, struct task_reading *reading,
                          goroutine_pick_list *picks)
{
    size_t run_count = (length + GOROUTINE_RUN - 1) / GOROUTINE_RUN;
    if (!resize(zones, run_count))
        return false;
    /* A run costs about as much as two stacks. */
    double affordable = (double)MAX(reading->quota / 2, FEWEST_RUNS), seen = (double)zones->seen_count;
    double even = seen <= affordable ? 1 : EVEN_SHARE * affordable / seen;
    double scale = even < 1 ? find_scale(zones, (1 - EVEN_SHARE) * affordable) : 0;
    /* One draw for all, so that the number of picks in any stretch is nearly exact. */
    double until_next = task_reading_random(reading);
    for (size_t zone = 0; zone < zones->scores.count; zone++) {
        double chance = zone < zones->seen_count ? fmin(even + zones->scores.items[zone] * scale, 1) : 1;
        if ((until_next -= chance) >= 0)
            continue;
        until_next += 1;
        size_t run = zone * zones->runs_in_a_zone, runs = MIN(zones->runs_in_a_zone, run_count - run);
        run += runs > 1 ? (size_t)(task_reading_random(reading) * (double)runs) : 0;
        if (!array_push(picks,
                        (struct goroutine_pick){(uint32_t)(run * GOROUTINE_RUN), (float)((double)runs / chance), 0}))
            return false;
    }
    /* The last may yet get more goroutines. */
    zones->seen_count = zones->scores.count - (zones->scores.count > 0);
    return true;
}

void goroutine_zones_score(struct goroutine_zones *zones, const goroutine_pick_list *picks)
{
    for (size_t i = 0; i < picks->count; i++) {
        float *score = &zones->scores.items[picks->items[i].first / GOROUTINE_RUN / zones->runs_in_a_zone];
        *score = fmaxf(*score * SCORE_DECAY, picks->items[i].kinds);
    }
}
