/* Stops one thread, points it at the stub, and lets it go. */
#pragma once

#include "inject/x86_64/target.h"
#include "inject/x86_64/thread_choice.h"

struct diversion {
    uint64_t request_address; /* where the thread will answer */
    uint64_t asked_ns;        /* when it was asked to stop, or 0 */
    uint64_t released_ns;
};

/* Hands the thread a copy of the target's request. REFUSAL_NO_THREAD means that it stopped in an unsuitable place, or
 * not before the deadline, and goes on as it was. */
enum refusal diversion_start(struct target *target, const struct chosen_thread *thread, uint64_t deadline_ns,
                             struct diversion *diversion);
