workload(duty_cycles duty_cycles.c)
workload(crowd crowd.c)
workload(brief_children brief_children.c)
workload(sleepers sleepers.c)
