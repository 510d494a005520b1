/* Reads the dynamic loader's list of objects and their symbol tables. dlsym would not do: it allocates, it changes what
 * dlerror returns, and before glibc 2.34 it is in a library that the program may not have.
 * Takes no lock, so call it while the program starts, or from a dl_iterate_phdr callback. */
#pragma once

#include <link.h>
#include <stdbool.h>

typedef void (*any_function)(void);

/* The executable; l_next leads to the others in the order in which the loader searches them. */
const struct link_map *loaded_objects_first(void);
const struct link_map *loaded_objects_self(void);

/* The first object from `start` on that defines `name` and is not a copy of this library; or NULL. */
const struct link_map *loaded_objects_find(const struct link_map *start, const char *name);

/* NULL when `object` is NULL or does not define it. */
any_function loaded_object_function(const struct link_map *object, const char *name);

/* Whether some object calls `name` through its procedure linkage table, which the loader may fill in at any time. */
bool loaded_objects_call(const char *name);

/* Makes the loader overlook one of this library's exports from now on. */
void loaded_objects_withdraw(const char *name);
