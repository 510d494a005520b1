/* The names in the Erlang VM's perf map:
 *
 *   $shop:total/1                 shop:total/1
 *   $'Elixir.Shop.Till':total/1   Shop.Till.total/1
 *   $global::process_main         global::process_main     the VM's own code
 */
#pragma once

#include <stdbool.h>

/* Where a scheduler changes between processes. Its frame pointer is still that of the last one. */
#define ERLANG_SCHEDULER_LOOP "global::process_main"

/* Rewrites such a name in place, and leaves any other as it is. */
void erlang_symbol_rewrite(char *text);
