#include "batch/task_classifier.h"

struct task_class task_classify(const struct frame_symbols *symbols UNUSED, const struct sample_set *tasks UNUSED,
                                const struct sample_row *row)
{
    return (struct task_class){row->key.variant, TASK_AS_READ};
}
