module_LTLIBRARIES += modules/command-plot.la
modules_command_plot_la_SOURCES = plugins/commands/plot/plot.c
modules_command_plot_la_LIBADD = plugins/commands/common/libchart.la
