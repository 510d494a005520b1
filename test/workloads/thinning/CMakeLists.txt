workload(thinning_flood flood.c)
# musl-gcc has no kernel headers.
workload(thinning_flood_musl flood.c MUSL FLAGS -DWITHOUT_SECCOMP)
workload(thinning_server server.c)
