/* The label wait_chain: steps joined by ";", from the thread that was waited for to the last one that it led to. A
 * step is PID:THREAD:STATE:FUNCTION. Its state is one of these, or the kind of a wait. The last function is
 * followed by its nearest callers. */
#pragma once

#define WAIT_CHAIN_MAX_STEPS 6
#define WAIT_CHAIN_CALLER " < "

#define WAIT_CHAIN_RUNNING "running"
#define WAIT_CHAIN_IDLE "idle"
#define WAIT_CHAIN_UNKNOWN "unknown" /* no sample fell into the waits; the function is the one that ended them */
