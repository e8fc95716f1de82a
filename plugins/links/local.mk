module_LTLIBRARIES += modules/link-die-to-die.la modules/link-wire.la
modules_link_die_to_die_la_SOURCES = plugins/links/die_to_die.c
modules_link_wire_la_SOURCES = plugins/links/wire.c
