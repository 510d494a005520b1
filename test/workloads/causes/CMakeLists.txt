workload(bursts bursts.c)
