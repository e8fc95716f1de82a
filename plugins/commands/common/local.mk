noinst_LTLIBRARIES += plugins/commands/common/libchart.la
plugins_commands_common_libchart_la_LDFLAGS =
plugins_commands_common_libchart_la_SOURCES = \
	plugins/commands/common/axes.c plugins/commands/common/axis_labels.c \
	plugins/commands/common/chart_reader.c plugins/commands/common/gnuplot_process.c \
	plugins/commands/common/gnuplot_script.c plugins/commands/common/page_layout.c
