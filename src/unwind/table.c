#include "unwind/table.h"

#include <pthread.h>

#include "unwind/cfi.h"

struct unwind_table {
    struct elf_file *file;
    uint32_t id;
    pthread_mutex_t mutex;
    bool opened;
    struct eh_frame *eh_frame;
};

struct unwind_table *unwind_table_new(struct elf_file *file, uint32_t id)
{
    struct unwind_table *table = malloc(sizeof(*table));
    if (table)
        *table = (struct unwind_table){.file = elf_file_hold(file), .id = id, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return table;
}

void unwind_table_free(struct unwind_table *table)
{
    if (!table)
        return;
    if (table->eh_frame)
        eh_frame_free(table->eh_frame);
    elf_file_release(table->file);
    pthread_mutex_destroy(&table->mutex);
    free(table);
}

uint32_t unwind_table_id(const struct unwind_table *table)
{
    return table->id;
}

static void add_function(void *rows, const struct eh_function *function)
{
    cfi_set_rows(function, rows);
}

void unwind_table_read(struct unwind_table *table, struct unwind_rows *rows)
{
    pthread_mutex_lock(&table->mutex);
    if (!table->opened)
        table->eh_frame = eh_frame_open(table->file);
    table->opened = true;
    pthread_mutex_unlock(&table->mutex);
    if (table->eh_frame)
        eh_frame_visit(table->eh_frame, rows->start, rows->limit, add_function, rows);
}
