/* The user's --service and --label values, made valid text, as a batch's settings take them. */
#pragma once

#include "model/process_identity.h"
#include "options/options.h"

struct user_labels {
    char *service_name;
    ARRAY_OF(struct label) labels;
};

/* The last value of a key wins, and --service wins over a label service_name. Clear it after a failure too. */
int user_labels_init(struct user_labels *series, const struct options *options, struct error *error);
void user_labels_clear(struct user_labels *series);
