module_LTLIBRARIES += modules/command-calibrate.la
modules_command_calibrate_la_SOURCES = \
	plugins/commands/calibrate/calibrate.c plugins/commands/calibrate/fit.c
modules_command_calibrate_la_LIBADD = plugins/training/libinputs.la
