pkginclude_HEADERS += \
	kernel/include/desim/command.h kernel/include/desim/desim.h kernel/include/desim/error.h \
	kernel/include/desim/field.h kernel/include/desim/file.h kernel/include/desim/plugin.h \
	kernel/include/desim/random.h kernel/include/desim/units.h kernel/include/desim/value.h

libdesim_la_SOURCES = \
	kernel/value/csv_write.c kernel/value/error.c kernel/value/file.c kernel/value/file_write.c \
	kernel/value/json_write.c kernel/value/key_match.c kernel/value/msgpack.c \
	kernel/value/text_write.c kernel/value/units.c kernel/value/value.c \
	kernel/value/value_write.c kernel/value/yaml_read.c kernel/value/yaml_write.c \
	kernel/core/arena.c kernel/core/cancellation.c kernel/core/context.c \
	kernel/core/event_loop.c kernel/core/event_queue.c kernel/core/event_sort.c \
	kernel/core/events.c \
	kernel/graph/components.c kernel/graph/connections.c kernel/graph/dependencies.c \
	kernel/graph/describe.c kernel/graph/effect_reports.c kernel/graph/fields.c \
	kernel/graph/graph.c kernel/graph/graph_read.c kernel/graph/graph_set.c \
	kernel/graph/input_files.c kernel/graph/loader.c kernel/graph/usage.c \
	kernel/run/command.c kernel/run/effect_policy.c kernel/run/lifetime.c kernel/run/result.c \
	kernel/run/simulation.c
libdesim_la_LDFLAGS = $(LIBRARY_LDFLAGS) -export-symbols $(srcdir)/kernel/exports.sym
libdesim_la_LIBADD = $(GLIB_LIBS) $(YAML_LIBS) $(MSGPACK_LIBS) $(JANSSON_LIBS) $(CSV_LIBS) \
	$(LTDL_LIBS) $(XXHASH_LIBS) -lm
EXTRA_libdesim_la_DEPENDENCIES = kernel/exports.sym
EXTRA_DIST += kernel/exports.sym

# The command is linked twice: to install, and to run in the build tree. It links the SDK directly;
# otherwise a plugin that was built against another copy of desim would load that copy's SDK first.
bin_PROGRAMS = kernel/cli/desim
kernel_cli_desim_SOURCES = \
	kernel/cli/builtins.c kernel/cli/console.c kernel/cli/main.c kernel/cli/options.c \
	kernel/cli/plugin_faults.c
kernel_cli_desim_LDFLAGS = -Wl,--no-as-needed $(LIBDESIM_SDK) \
	$(call origin_rpath,/$(call relative_path,$(bindir),$(libdir)))
kernel_cli_desim_LDADD = $(GLIB_LIBS)
kernel_cli_desim_DEPENDENCIES = libdesim.la libdesim-sdk.la

noinst_PROGRAMS = desim
desim_SOURCES = $(kernel_cli_desim_SOURCES)
desim_LDFLAGS = -Wl,--no-as-needed $(LIBDESIM_SDK) $(call origin_rpath,/.libs)
desim_DEPENDENCIES = libdesim.la libdesim-sdk.la
desim_LDADD = $(kernel_cli_desim_LDADD)

tests_unit_run_SOURCES += tests/unit/test_embedding.c tests/unit/test_event_queue.c \
	tests/unit/test_graph_merge.c tests/unit/test_values.c
tests_unit_run_LDADD += kernel/core/event_queue.lo kernel/core/event_sort.lo
