/* Which of the followed processes are recorded. Thread-safe.
 *
 * A process is a target if it was named or descends from one that was, or if a cgroup or container selector has it.
 * The other selectors narrow that down, and each exclusion takes away. */
#pragma once

#include "engine/config.h"
#include "model/coverage.h"
#include "options/options.h"

struct pod_watch;
struct selection;

struct selection *selection_new(const struct options *options, bool has_command, struct error *error);
void selection_free(struct selection *selection); /* accepts NULL */

/* Whether any selector is given that is not an exclusion. */
bool selection_is_given(const struct options *options);
/* Whether it has to see every process to choose among them. */
bool selection_needs_all(struct selection *selection);

/* Leaves out the pods that opt out or may have done so. Call it before the policy is used. */
int selection_follow_pods(struct selection *selection, struct pod_watch *watch, struct error *error);
/* For each window that closes: adds a gap if pods were left out because too little was known of them. */
void selection_take_gaps(struct selection *selection, struct coverage *coverage);

struct process_policy selection_policy(struct selection *selection);
/* By its selectors alone, whether or not the process was named. */
bool selection_chooses(struct selection *selection, const struct process_identity *identity);

/* `name` is an option's, such as "cgroup" or "exclude-comm". Removing with an empty value removes all of that name. */
int selection_add(struct selection *selection, const char *name, const char *value, struct error *error);
int selection_remove(struct selection *selection, const char *name, const char *value, struct error *error);
