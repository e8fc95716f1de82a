module_LTLIBRARIES += modules/workload-memory-traffic.la
modules_workload_memory_traffic_la_SOURCES = workloads/memory_traffic/memory_traffic.c
