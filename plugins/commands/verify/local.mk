module_LTLIBRARIES += modules/command-verify.la
modules_command_verify_la_SOURCES = plugins/commands/verify/verify.c
modules_command_verify_la_LIBADD = plugins/formats/libformats.la
