/* Which of an engine's facts about a sample are attributes. */
#pragma once

#include "engine/stream.h"
#include "model/sample_set.h"

/* For every key that is made from a sample: in a window's set, of a live block, or of a wait that is still open. */
void sample_attributes_put(struct sample_set *set, struct sample_key *key, const struct sample *sample);
/* Then its context. A live block has none, since it outlasts its request. */
void sample_attributes_put_context(struct sample_set *set, struct sample_key *key, const struct sample *sample);
