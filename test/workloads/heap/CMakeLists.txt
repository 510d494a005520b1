workload(growth growth.c)
workload(burst burst.c)
workload(built_in_allocator built_in_allocator.c)
workload(built_in_allocator_stripped built_in_allocator.c STRIP)
