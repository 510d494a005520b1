/* libiberty's demanglers can spin for years on a short name without writing anything, so that a limit on their output
 * does not stop them. Thread-safe. */
#pragma once

#include <stdbool.h>

/* A Rust binder states how many lifetimes to count through. This defuses all that may be large ones, in place; most
 * are just letters of a hash or an identifier. False if the result could not be told from the name's own letters. */
bool demangle_guard_hide_binders(char *mangled);
/* Puts the letters back, in the name or in what was made of it. */
void demangle_guard_restore_binders(const char *original, char *text);

/* A C++ pack expansion is searched as a tree, which back references can make exponentially large. */
bool demangle_guard_allows_cxx(const char *mangled);
