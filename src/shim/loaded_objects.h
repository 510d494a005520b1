/* Reads the dynamic loader's list of objects and their symbol tables. dlsym would not do: it allocates, it changes what
 * dlerror returns, and before glibc 2.34 it is in a library that the program may not have.
 * Takes no lock, so call it while the program starts, from a dl_iterate_phdr callback, or under
 * injected/loader_hold.h. */
#pragma once

#include <link.h>
#include <stdbool.h>

typedef void (*any_function)(void);

struct symbol_table {
    Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
    const Elf64_Rela *calls;
    size_t call_count;
    const Elf64_Rela *references; /* the other relocations */
    size_t reference_count;
    size_t relative_count; /* of those, the first so many name no symbol */
    bool relocates_code;
};

/* All zeros if it has none. */
struct symbol_table loaded_object_table(const struct link_map *object);
/* The object's own definition, or NULL. */
Elf64_Sym *loaded_object_symbol(const struct link_map *object, const char *name);

/* The executable; loaded_objects_next leads to the others in the order in which the loader searches them. */
const struct link_map *loaded_objects_first(void);
const struct link_map *loaded_objects_next(const struct link_map *object);
const struct link_map *loaded_objects_self(void);

/* The first object from `start` on that defines `name` and is not a copy of this library; or NULL. */
const struct link_map *loaded_objects_find(const struct link_map *start, const char *name);

/* NULL when `object` is NULL or does not define it. */
any_function loaded_object_function(const struct link_map *object, const char *name);

/* Whether some object calls `name` through its procedure linkage table, which the loader may fill in at any time. */
bool loaded_objects_call(const char *name);

/* Makes the loader overlook one of this library's exports from now on. */
void loaded_objects_withdraw(const char *name);
