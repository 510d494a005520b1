workload(blips blips.c)
