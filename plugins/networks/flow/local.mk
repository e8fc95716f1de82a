module_LTLIBRARIES += modules/network-flow.la
modules_network_flow_la_SOURCES = plugins/networks/flow/flow.c plugins/networks/flow/max_min.c

tests_unit_run_SOURCES += tests/unit/test_max_min.c
tests_unit_run_LDADD += plugins/networks/flow/max_min.lo
