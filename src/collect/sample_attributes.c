#include "collect/sample_attributes.h"

void sample_attributes_put(struct sample_set *set, struct sample_key *key, const struct sample *sample)
{
    if (sample->type == SAMPLE_WAIT && sample->lock.source)
        sample_set_put_attribute(set, key, ATTRIBUTE_LOCK, VARIABLE_VALUE(sample->lock));
}
