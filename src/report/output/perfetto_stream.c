#include "report/output/perfetto_stream.h"

enum {
    SEQUENCE_BEGINS = 1,
    SEQUENCE_GOES_ON = 2,
    WALL_CLOCK = 1,
    TRACE_CLOCK = 6,
};

static void write_packet(struct perfetto_stream *stream, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.n_packet = 1;
    trace.packet = &packet;
    packet->sequence_id = 1;
    packet->sequence_flags = packet->clock_snapshot ? SEQUENCE_BEGINS : SEQUENCE_GOES_ON;
    if (array_reserve(&stream->bytes, perfetto__trace__get_packed_size(&trace)))
        fwrite(stream->bytes.items, 1, perfetto__trace__pack(&trace, stream->bytes.items), stream->file);
    else
        stream->catalog->failed = true;
}

struct perfetto_stream perfetto_open(FILE *file, struct catalog *catalog, int64_t start_ns)
{
    struct perfetto_stream stream = {file, catalog, .sent = HASH_SET_OF(uint32_t[2])};
    Perfetto__Clock wall = PERFETTO__CLOCK__INIT, own = PERFETTO__CLOCK__INIT, *clocks[] = {&wall, &own};
    wall.id = WALL_CLOCK;
    own.id = TRACE_CLOCK;
    wall.timestamp = own.timestamp = (uint64_t)start_ns;
    Perfetto__ClockSnapshot snapshot = PERFETTO__CLOCK_SNAPSHOT__INIT;
    snapshot.n_clocks = ARRAY_LENGTH(clocks);
    snapshot.clocks = clocks;
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.clock_snapshot = &snapshot;
    write_packet(&stream, &packet);
    return stream;
}

void perfetto_close(struct perfetto_stream *stream)
{
    hash_table_clear(&stream->sent);
    array_clear(&stream->bytes);
}

static bool is_new(struct perfetto_stream *stream, enum perfetto_table table, uint32_t number)
{
    bool created = false;
    stream->catalog->failed |= !hash_table_insert(&stream->sent, (uint32_t[]){table, number}, &created);
    return created;
}

/* Perfetto reserves 0. */
static uint64_t iid_of(uint32_t number)
{
    return (uint64_t)number + 1;
}

static void write_interned(struct perfetto_stream *stream, Perfetto__Interned *interned)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.interned = interned;
    write_packet(stream, &packet);
}

#define SET_ONE(message, field, pointer) ((message).n_##field = 1, (message).field = &(pointer))

uint64_t perfetto_text(struct perfetto_stream *stream, enum perfetto_table table, uint32_t text)
{
    if (!is_new(stream, table, text))
        return iid_of(text);
    Perfetto__Text entry = PERFETTO__TEXT__INIT, *pointer = &entry;
    entry.iid = iid_of(text);
    entry.text = (char *)catalog_text(stream->catalog, text);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    if (table == PERFETTO_CATEGORY)
        SET_ONE(interned, categories, pointer);
    else if (table == PERFETTO_EVENT_NAME)
        SET_ONE(interned, event_names, pointer);
    else if (table == PERFETTO_ANNOTATION_NAME)
        SET_ONE(interned, annotation_names, pointer);
    else if (table == PERFETTO_ANNOTATION_VALUE)
        SET_ONE(interned, annotation_values, pointer);
    else if (table == PERFETTO_FUNCTION_NAME)
        SET_ONE(interned, function_names, pointer);
    else
        SET_ONE(interned, mapping_paths, pointer);
    write_interned(stream, &interned);
    return entry.iid;
}

static uint64_t send_mapping(struct perfetto_stream *stream, uint32_t module)
{
    if (!is_new(stream, PERFETTO_MAPPING, module))
        return iid_of(module);
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT, *pointer = &mapping;
    uint64_t path = perfetto_text(stream, PERFETTO_MAPPING_PATH, module);
    mapping.iid = iid_of(module);
    SET_ONE(mapping, path_iids, path);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    SET_ONE(interned, mappings, pointer);
    write_interned(stream, &interned);
    return mapping.iid;
}

static uint64_t send_frame(struct perfetto_stream *stream, uint32_t number)
{
    if (!is_new(stream, PERFETTO_FRAME, number))
        return iid_of(number);
    struct report_frame_key key = catalog_frame(stream->catalog, number)->key;
    Perfetto__Frame frame = PERFETTO__FRAME__INIT, *pointer = &frame;
    frame.iid = iid_of(number);
    frame.function_name_iid = perfetto_text(stream, PERFETTO_FUNCTION_NAME, key.name);
    frame.mapping_iid = send_mapping(stream, key.module);
    /* A report keeps no addresses, and Perfetto may take frames at one address for the same. */
    frame.address = key.name;
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    SET_ONE(interned, frames, pointer);
    write_interned(stream, &interned);
    return frame.iid;
}

uint64_t perfetto_callstack(struct perfetto_stream *stream, uint32_t stack)
{
    if (!is_new(stream, PERFETTO_CALLSTACK, stack))
        return iid_of(stack);
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT, *pointer = &callstack;
    size_t depth = catalog_stack_depth(stream->catalog, stack);
    callstack.iid = iid_of(stack);
    callstack.frame_iids = calloc(depth, sizeof(uint64_t));
    stream->catalog->failed |= !callstack.frame_iids;
    for (size_t i = depth; callstack.frame_iids && i-- > 0;)
        callstack.frame_iids[callstack.n_frame_iids++] =
            send_frame(stream, catalog_stack_frames(stream->catalog, stack)[i]);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    SET_ONE(interned, callstacks, pointer);
    write_interned(stream, &interned);
    free(callstack.frame_iids);
    return callstack.iid;
}

void perfetto_write_track(struct perfetto_stream *stream, Perfetto__Track *track)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.track = track;
    write_packet(stream, &packet);
}

void perfetto_write_event(struct perfetto_stream *stream, int64_t time_ns, Perfetto__Event *event)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.has_timestamp = true;
    packet.timestamp = (uint64_t)time_ns;
    packet.event = event;
    write_packet(stream, &packet);
}
