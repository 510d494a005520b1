#include "collect/wait_loans.h"

#include <math.h>
#include <stdlib.h>

/* How far offers may be stretched. What one process lacks beyond that, like processes are likely to have. */
static const double max_leverage[LIKENESS_COUNT] = {[LIKE_IN_ONE_PROCESS] = 2, [LIKE_IN_LIKE_PROCESSES] = 8};

struct group {
    struct wait_offer *offers, *offers_end;
    struct wait_want *wants, *wants_end;
};

/* Offers and wants both begin with their digests. */
static int compare_likeness(const void *first, const void *second, void *likeness)
{
    enum likeness index = *(const enum likeness *)likeness;
    uint64_t a = ((const uint64_t *)first)[index], b = ((const uint64_t *)second)[index];
    return (a > b) - (a < b);
}

/* Each want takes one stretch of the offers, and not a little of all, so the rows grow with the sum of the two. */
static void lend_value(struct sample_set *set, struct group group, int value, double leverage)
{
    double offered = 0, wanted = 0, owed = 0;
    for (const struct wait_offer *offer = group.offers; offer < group.offers_end; offer++)
        offered += offer->values[value];
    for (const struct wait_want *want = group.wants; want < group.wants_end; want++)
        wanted += (double)want->values[value];
    if (offered <= 0)
        return;
    double scale = MIN(wanted / offered, leverage);
    struct wait_want *want = group.wants;
    for (struct wait_offer *offer = group.offers; offer < group.offers_end; offer++) {
        owed += offer->values[value] * scale;
        offer->values[value] *= 1 - MIN(scale, 1);
        while (want < group.wants_end && owed >= 0.5) {
            int64_t amount = llround(MIN(owed, (double)want->values[value]));
            struct sample_key key = offer->key;
            key.thread = want->thread;
            if (amount)
                sample_set_values(set, key)[value] += amount;
            owed -= (double)amount;
            want->values[value] -= amount;
            want += want->values[value] <= 0;
        }
    }
}

static void lend_among(struct wait_loans *loans, struct sample_set *set, enum likeness likeness)
{
    struct wait_offer *offers = loans->offers.items, *offers_end = offers + loans->offers.count;
    struct wait_want *wants = loans->wants.items, *wants_end = wants + loans->wants.count;
    qsort_r(offers, loans->offers.count, sizeof(*offers), compare_likeness, &likeness);
    qsort_r(wants, loans->wants.count, sizeof(*wants), compare_likeness, &likeness);
    while (wants < wants_end) {
        uint64_t digest = wants->likeness[likeness];
        while (offers < offers_end && offers->likeness[likeness] < digest)
            offers++;
        struct group group = {.offers = offers, .wants = wants};
        while (offers < offers_end && offers->likeness[likeness] == digest)
            offers++;
        while (wants < wants_end && wants->likeness[likeness] == digest)
            wants++;
        group.offers_end = offers;
        group.wants_end = wants;
        for (int value = 0; value < WAIT_VALUES; value++)
            lend_value(set, group, value, max_leverage[likeness]);
    }
}

void wait_loans_make(struct wait_loans *loans, struct sample_set *set)
{
    for (int likeness = 0; loans->offers.count && loans->wants.count && likeness < LIKENESS_COUNT; likeness++)
        lend_among(loans, set, likeness);
}

void wait_loans_clear(struct wait_loans *loans)
{
    array_clear(&loans->offers);
    array_clear(&loans->wants);
}
