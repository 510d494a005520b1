/* Runs a function's DWARF call frame program, and keeps what the step function can use. */
#pragma once

#include "elf/eh_frame.h"
#include "unwind/rows.h"

/* Sets the rows from the function's start on, and RULE_NONE after it. What is malformed becomes RULE_UNSUPPORTED. */
void cfi_set_rows(const struct eh_function *function, struct unwind_rows *rows);

/* Whether it gives the whole function the rule of its first instruction on x86-64: nothing but a return address. */
bool cfi_is_empty(const struct eh_function *function);
