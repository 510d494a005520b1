/* The kernel's cache of unwind rules. It is filled around the addresses at which the host had to finish a stack, so
 * a large file costs only its hot code. When it is full the oldest chunks go, and come back if needed. Thread-safe. */
#pragma once

#include "engine/bpf/object.h"
#include "process/module.h"
#include "unwind/rule_cache.h"

struct kernel_rules;

struct kernel_rules *kernel_rules_new(const struct loaded_object *loaded, struct profiler_counters *counters);
void kernel_rules_free(struct kernel_rules *rules); /* accepts NULL */

/* `address` is as linked, and the module has a table. The host's cache gets the address's rules too, if they are read.
 */
void kernel_rules_load(struct kernel_rules *rules, const struct module *module, uint64_t address,
                       struct rule_cache *host_cache);
/* A rule for one address of one process, which holds while the aligned word there is `code`. */
void kernel_rules_learn(struct kernel_rules *rules, uint32_t pid, uint64_t address, uint64_t code,
                        const struct unwind_rule *rule);
void kernel_rules_forget(struct kernel_rules *rules, const struct module *module);
