if HAVE_PROTOBUF_C
module_LTLIBRARIES += modules/workload-chakra.la
modules_workload_chakra_la_SOURCES = \
	workloads/chakra/chakra.c workloads/chakra/groups.c workloads/chakra/tags.c
modules_workload_chakra_la_LIBADD = plugins/formats/chakra/libchakra.la
endif
