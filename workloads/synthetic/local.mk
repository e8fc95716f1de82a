module_LTLIBRARIES += modules/workload-synthetic.la
modules_workload_synthetic_la_SOURCES = \
	workloads/synthetic/config.c workloads/synthetic/latency_statistics.c \
	workloads/synthetic/measurement.c workloads/synthetic/patterns.c \
	workloads/synthetic/saturation.c workloads/synthetic/senders.c workloads/synthetic/synthetic.c
