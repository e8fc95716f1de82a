module_LTLIBRARIES += modules/network-packet.la
modules_network_packet_la_SOURCES = \
	plugins/networks/packet/contention.c plugins/networks/packet/fair_queue.c \
	plugins/networks/packet/packet.c

tests_unit_run_SOURCES += tests/unit/test_network_queues.c
tests_unit_run_LDADD += plugins/networks/packet/fair_queue.lo
