workload(growth growth.c)
