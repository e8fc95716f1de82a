module_LTLIBRARIES += modules/workload-transformer.la
modules_workload_transformer_la_SOURCES = \
	workloads/transformer/cost_provider.c workloads/transformer/effects.c \
	workloads/transformer/evaluator_selection.c workloads/transformer/report.c \
	workloads/transformer/search.c workloads/transformer/stream_builder.c \
	workloads/transformer/task_graph.c workloads/transformer/transformer.c
modules_workload_transformer_la_LIBADD = plugins/training/libmodel.la
