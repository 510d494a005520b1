#include "batch/task_classifier.h"

struct task_class task_classify(const struct frame_symbols *symbols UNUSED, const struct sample_set *tasks UNUSED,
                                struct sample_key key)
{
    return (struct task_class){key.variant, false};
}
