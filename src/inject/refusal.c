#include "inject/refusal.h"

#include <stddef.h>

#define REFUSAL_ROW(name, ...) [REFUSAL_##name] = {__VA_ARGS__},

const struct refusal_text *refusal_text(enum refusal refusal)
{
    static const struct refusal_text texts[] = {REFUSALS(REFUSAL_ROW)};
    return &texts[refusal];
}
