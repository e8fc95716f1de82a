module_LTLIBRARIES += modules/workload-collective.la
modules_workload_collective_la_SOURCES = \
	workloads/collective/collective.c workloads/collective/operations.c \
	workloads/collective/task_graph.c
