/* Finds the methods, inlined ones too, that a place in compiled code stands for. */
#pragma once

#include "runtime/hotspot/methods.h"

#define HOTSPOT_MAX_SCOPES 128

/* Innermost first. Gives their count, or 0 if the nmethod is no longer the one with this compile id. */
size_t hotspot_scopes_read(struct hotspot_methods *methods, struct runtime_walk *walk, uint64_t nmethod,
                           uint32_t compile_id, uint32_t code_offset, struct hotspot_line lines[HOTSPOT_MAX_SCOPES]);
