/* How far a function's cost differs from the base's, and how far sampling alone could take it. */
#pragma once

#include <math.h>

#include "report/analysis/ranking.h"

/* In the type's unit, with the base scaled. */
struct change {
    uint32_t name;
    double amount;
    double noise; /* chance goes further once in a hundred times; 0 if that is not known */
    double base_total;
};

static inline bool change_is_real(const struct change *change)
{
    return fabs(change->amount) > change->noise;
}

struct change comparison_change(const struct recording *recording, const struct recording *base, uint32_t type,
                                const struct ranking *ranking, const struct ranked_function *function);

enum same_work {
    NOT_SAME_WORK,
    SAME_WORK_BY_COSTS,   /* the other functions agree better unscaled */
    SAME_WORK_BY_COMMAND, /* each side is a busy command from its start to its exit */
};

/* Whether the two are runs of the same work, which differ in length only because its cost does. Scaling to one
 * duration would then hide part of that difference, and blame the rest on the other functions. */
enum same_work comparison_same_work(const struct recording *recording, const struct recording *base, uint32_t type,
                                    const struct ranking *ranking);
/* For such runs. */
struct change comparison_unscaled_change(const struct recording *recording, const struct recording *base, uint32_t type,
                                         const struct ranking *ranking, const struct ranked_function *function);

/* The variance of a function's value in one recording, where the type's values add up to `total`. */
double comparison_variance(const struct recording *recording, uint32_t type, uint32_t name, double value, double total);
