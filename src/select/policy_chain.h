/* Several policies as one: a process gets the least detail that any of them allows. */
#pragma once

#include "engine/config.h"

#define POLICY_CHAIN_MAX_LINKS 4

/* Links are asked in order. Once one allows nothing, those after it are told to forget the process instead, so a link
 * that takes something for a process, such as a claim, belongs after those that select. All zeros is empty. */
struct policy_chain {
    struct process_policy links[POLICY_CHAIN_MAX_LINKS];
    size_t count;
};

void policy_chain_add(struct policy_chain *chain, struct process_policy link);

/* The chain must outlive the result. */
struct process_policy policy_chain_policy(struct policy_chain *chain);
