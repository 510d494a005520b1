/* The child that `doctor` profiles: Quartet itself, with a thread for each profile to find. */
#pragma once

#include "model/profile_kind.h"

/* The only argument that it is run with. */
#define SELF_TEST_CHILD_ARGUMENT "doctor-self-test"

/* The name of the thread that does what this profile records. */
const char *self_test_child_thread_name(enum profile_kind kind);

/* Returns the exit status. */
int self_test_child_run(void);
