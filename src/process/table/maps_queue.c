#include "process/table/maps_queue.h"

void maps_queue_add(struct process_table *table, struct program *program, enum maps_purpose purpose)
{
    if (!program->maps_wanted && !array_push(&table->unread, program)) {
        counter_add(table->config.counters, processes_dropped, 1);
        return;
    }
    if (!program->maps_wanted)
        program_hold(program);
    program->maps_wanted |= purpose;
}

bool maps_queue_owes(const struct program *program)
{
    return program->end_ns == PROGRAM_RUNNING && (program->maps_wanted | program->maps_underway) & MAPS_FOR_SAMPLES;
}

bool process_table_lacks_maps(const struct process_table *table)
{
    bool lacks = false;
    for (size_t i = 0; !lacks && i < table->readings.count; i++)
        lacks = maps_queue_owes(table->readings.items[i].program);
    for (size_t i = 0; !lacks && i < table->unread.count; i++)
        lacks = maps_queue_owes(table->unread.items[i]);
    return lacks;
}

bool process_table_expects_maps(const struct process_table *table, unsigned purposes)
{
    bool expects = false;
    for (size_t i = 0; !expects && i < table->readings.count; i++) {
        const struct program_reading *entry = &table->readings.items[i];
        expects = entry->program->maps_underway & purposes && !maps_reading_is_overdue(entry->reading);
    }
    for (size_t i = 0; !expects && i < table->unread.count; i++)
        expects = table->unread.items[i]->maps_wanted & purposes && !table->unread.items[i]->maps_underway;
    return expects;
}
