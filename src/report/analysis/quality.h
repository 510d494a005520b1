/* How much of a profile was lost or has no name. Running out of memory marks the catalog. */
#pragma once

#include "report/recording/recording.h"

/* Shares are from 0 to 1. */
struct quality {
    double lost;             /* the value under [lost] and [overflow]; losses.h has the rest */
    double incomplete;       /* stacks that were cut, or could not be followed to their root */
    double unnamed;          /* of the ranked value, what goes to a function without a name */
    double without_symbols;  /* the part of that which symbols would name */
    uint32_t unnamed_module; /* a text: the module with most of that */
};

struct quality quality_of(const struct recording *recording, uint32_t type);
