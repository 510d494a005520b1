workload(record_flood record_flood.c)
workload(titled titled.c)
workload(stalled_memory stalled_memory.c FLAGS -rdynamic)
