#include "batch/task_classifier.h"

#include <string.h>

#include "batch/goroutine_classifier.h"

struct task_class task_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                const struct sample_row *row, uint64_t window_ns)
{
    if (strcmp(sample_set_thread(tasks, row->key.thread)->name, "goroutines") == 0)
        return goroutine_classify(symbols, tasks, row, window_ns);
    return (struct task_class){row->key.variant, TASK_AS_READ};
}
