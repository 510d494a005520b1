workload(record_flood record_flood.c)
workload(titled titled.c)
