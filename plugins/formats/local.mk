noinst_LTLIBRARIES += plugins/formats/libformats.la
plugins_formats_libformats_la_LDFLAGS =
plugins_formats_libformats_la_SOURCES = \
	plugins/formats/common/import.c plugins/formats/common/json_values.c \
	plugins/formats/common/schedule_file.c \
	plugins/formats/msccl/compile.c plugins/formats/msccl/flatten_stages.c \
	plugins/formats/msccl/gpu_buffers.c plugins/formats/msccl/happens_before.c \
	plugins/formats/msccl/inline_schedule.c plugins/formats/msccl/parse_xml.c \
	plugins/formats/msccl/read.c plugins/formats/msccl/symbolic_execution.c \
	plugins/formats/msccl/write.c plugins/formats/native/read.c \
	plugins/formats/native/read_steps.c \
	plugins/formats/native/write.c plugins/formats/sccl/read.c \
	plugins/formats/sccl/read_collective.c plugins/formats/sccl/read_topology.c \
	plugins/formats/teccl/parse.c plugins/formats/teccl/read.c plugins/formats/teccl/translate.c
plugins_formats_libformats_la_LIBADD = $(JANSSON_LIBS) $(EXPAT_LIBS)
