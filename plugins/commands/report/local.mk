module_LTLIBRARIES += modules/command-report.la
modules_command_report_la_SOURCES = \
	plugins/commands/report/fabric_svg.c plugins/commands/report/html.c \
	plugins/commands/report/report.c plugins/commands/report/run_page.c \
	plugins/commands/report/study_page.c
modules_command_report_la_LIBADD = plugins/commands/common/libchart.la
