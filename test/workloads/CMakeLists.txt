include(workloads.cmake)

workload(cpu_split cpu_split.c)
