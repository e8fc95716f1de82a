# Every module links this archive, and the linker takes only the objects that the module uses.
noinst_LIBRARIES = plugins/common/libcommon.a
plugins_common_libcommon_a_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden
plugins_common_libcommon_a_SOURCES = \
	plugins/common/connection_queue.c plugins/common/csv_number.c plugins/common/csv_read.c \
	plugins/common/csv_table.c plugins/common/nested_simulation.c plugins/common/string_builder.c
tests_unit_run_SOURCES += tests/unit/test_csv.c tests/unit/test_string_builder.c
