module_LTLIBRARIES += modules/collective-file.la
modules_collective_file_la_SOURCES = \
	collectives/file/file.c collectives/file/instantiate.c collectives/file/reverse.c \
	collectives/file/routes.c
modules_collective_file_la_LIBADD = plugins/formats/libformats.la
