module_LTLIBRARIES += modules/faults-faults.la
modules_faults_faults_la_SOURCES = \
	plugins/faults/faults.c plugins/faults/isolation.c plugins/faults/selection.c
