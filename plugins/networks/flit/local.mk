module_LTLIBRARIES += modules/network-flit.la
modules_network_flit_la_SOURCES = \
	plugins/networks/flit/channels.c plugins/networks/flit/explicit_paths.c \
	plugins/networks/flit/flit.c plugins/networks/flit/packet_pool.c \
	plugins/networks/flit/port_width.c plugins/networks/flit/regions.c \
	plugins/networks/flit/route_computation.c plugins/networks/flit/sinks.c \
	plugins/networks/flit/sources.c plugins/networks/flit/thread_pool.c \
	plugins/networks/flit/timing_wheel.c plugins/networks/flit/wiring.c

tests_unit_run_SOURCES += tests/unit/test_flit_timing_wheel.c
tests_unit_run_LDADD += plugins/networks/flit/timing_wheel.lo
