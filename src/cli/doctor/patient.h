/* The child that `doctor` profiles: Quartet itself, with a thread for each profile to find. */
#pragma once

#include "model/profile_kind.h"

/* The only argument that it is run with. */
#define PATIENT_ARGUMENT "doctor-patient"

/* The name of the thread that does what this profile records. */
const char *patient_thread_name(enum profile_kind kind);

/* Returns the exit status. */
int patient_run(void);
