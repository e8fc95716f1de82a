libdesim_sdk_la_SOURCES += \
	plugins/sdk/bounds/allgather_bound.c plugins/sdk/bounds/allreduce_bound.c \
	plugins/sdk/bounds/alltoall_bound.c plugins/sdk/bounds/bound.c \
	plugins/sdk/bounds/bound_search.c plugins/sdk/bounds/capacity_graph.c \
	plugins/sdk/bounds/dijkstra.c plugins/sdk/bounds/latency_bound.c plugins/sdk/bounds/max_flow.c
tests_unit_run_SOURCES += tests/unit/test_bounds.c tests/unit/test_capacity_graph.c
tests_unit_run_LDADD += plugins/sdk/bounds/max_flow.lo
