/* Turns the names that the C# compiler gives to what it makes back into those of the source:
 *
 *   Till + <Checkout>d__3 . MoveNext              Till.Checkout        the body of an async method or an iterator
 *   Till + <>c__DisplayClass0_0 . <Sum>b__0       Till.Sum.<lambda>
 *   Till . <Sum>g__Size|0_0                       Till.Sum.Size        a local function
 *   List`1 . Add                                  List.Add
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct source_name {
    char *text;
    size_t text_bytes;
    bool is_state_machine;
};

/* In this order, with the types from the outermost. */
void source_name_begin(struct source_name *name, const char *namespace);
void source_name_add_type(struct source_name *name, const char *type);
void source_name_add_method(struct source_name *name, const char *method);
