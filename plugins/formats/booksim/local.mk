noinst_LTLIBRARIES += plugins/formats/booksim/libbooksim.la
plugins_formats_booksim_libbooksim_la_LDFLAGS =
plugins_formats_booksim_libbooksim_la_SOURCES = \
	plugins/formats/booksim/config.c plugins/formats/booksim/keys.c
