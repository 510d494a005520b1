/* Ends an interrupted system call as it would have ended without the stop. */
#pragma once

#include "model/injection.h"

/* With all signals blocked. It may unblock them and wait. Leaves the frame's registers ready to go back to. */
void resumption_finish(struct injection_frame *frame);
