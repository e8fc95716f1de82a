module_LTLIBRARIES += modules/command-schema.la
modules_command_schema_la_SOURCES = plugins/commands/schema/schema.c
