module_LTLIBRARIES += modules/command-export.la
modules_command_export_la_SOURCES = plugins/commands/export/export.c
modules_command_export_la_LIBADD = plugins/formats/libformats.la
