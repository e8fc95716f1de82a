module_LTLIBRARIES += modules/command-reference.la
modules_command_reference_la_SOURCES = plugins/commands/reference/reference.c
