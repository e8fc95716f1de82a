module_LTLIBRARIES += modules/workload-dnn.la
modules_workload_dnn_la_SOURCES = \
	workloads/dnn/columns.c workloads/dnn/dnn.c workloads/dnn/table.c workloads/dnn/yaml.c
