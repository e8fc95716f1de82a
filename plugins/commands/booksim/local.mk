module_LTLIBRARIES += modules/command-booksim.la
modules_command_booksim_la_SOURCES = \
	plugins/commands/booksim/booksim.c plugins/commands/booksim/traffic_pattern.c \
	plugins/commands/booksim/translation.c
modules_command_booksim_la_LIBADD = plugins/formats/booksim/libbooksim.la
