module_LTLIBRARIES += modules/command-sweep.la
modules_command_sweep_la_SOURCES = \
	plugins/commands/sweep/cache_key.c plugins/commands/sweep/dispatch.c \
	plugins/commands/sweep/executor.c plugins/commands/sweep/figures.c \
	plugins/commands/sweep/formula.c plugins/commands/sweep/interpolation.c \
	plugins/commands/sweep/journal.c plugins/commands/sweep/point.c \
	plugins/commands/sweep/process_pool.c plugins/commands/sweep/results.c \
	plugins/commands/sweep/saturation.c plugins/commands/sweep/settings.c \
	plugins/commands/sweep/study.c plugins/commands/sweep/study_section.c \
	plugins/commands/sweep/sweep.c plugins/commands/sweep/value_ranges.c
modules_command_sweep_la_LIBADD = $(MSGPACK_LIBS)
