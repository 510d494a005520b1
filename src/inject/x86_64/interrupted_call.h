/* What a tracer's stop does to a system call, and how to undo it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>

#include "model/injection.h"

/* How well a thread that is blocked in a call bears a stop, from best to worst. */
enum interruption {
    INTERRUPTION_UNNOTICED,
    INTERRUPTION_RUNNING, /* it is in no call now, but may be in any by the time that it stops */
    INTERRUPTION_RESTARTS_TIMEOUT_OF_SOCKET,
    INTERRUPTION_RESTARTS_TIMEOUT,
    INTERRUPTION_UNSAFE,
};

enum interruption interrupted_call_foresee(uint64_t number, const uint64_t arguments[6]);

/* These take the registers of a thread that has stopped in a call. */

/* Turns an EINTR that the stop has caused into the kernel's request to start again, unless a signal's handler runs.
 * False if there is none. */
bool interrupted_call_undo_failure(struct user_regs_struct *registers);
/* Zeros and random bytes come short only for a signal or a stop, and can as well be read again from the start. */
void interrupted_call_undo_short_read(pid_t tid, struct user_regs_struct *registers);
/* Takes the time already waited off a timeout in a register. Only for a caller that does not use that register again.
 */
void interrupted_call_shorten_timeout(struct user_regs_struct *registers, uint64_t *waited_ns);
/* Does what the kernel would to start it again, and notes in the frame what is left for the sampler to do. */
void interrupted_call_rewind(struct user_regs_struct *registers, uint64_t waited_ns, struct injection_frame *frame);
