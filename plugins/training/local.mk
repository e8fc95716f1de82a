noinst_LTLIBRARIES += plugins/training/libmodel.la
plugins_training_libmodel_la_LDFLAGS =
plugins_training_libmodel_la_SOURCES = \
	plugins/training/model/communication_cost.c plugins/training/model/data_parallel.c \
	plugins/training/model/job.c plugins/training/model/layer_operators.c \
	plugins/training/model/link_contention.c plugins/training/model/memory_footprint.c \
	plugins/training/model/parameter_counts.c plugins/training/model/pipeline.c \
	plugins/training/model/process_groups.c plugins/training/model/transformer_model.c

noinst_LTLIBRARIES += plugins/training/libroofline.la
plugins_training_libroofline_la_LDFLAGS =
plugins_training_libroofline_la_SOURCES = plugins/training/roofline/roofline.c

noinst_LTLIBRARIES += plugins/training/libinputs.la
plugins_training_libinputs_la_LDFLAGS =
plugins_training_libinputs_la_SOURCES = \
	plugins/training/inputs/calibration_parameters.c plugins/training/inputs/csv_fields.c \
	plugins/training/inputs/hardware_graph.c plugins/training/inputs/hardware_read.c \
	plugins/training/inputs/run_table.c
plugins_training_libinputs_la_LIBADD = plugins/training/libmodel.la plugins/training/libroofline.la
