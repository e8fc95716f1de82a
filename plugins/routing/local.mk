noinst_LTLIBRARIES += plugins/routing/librouting.la
plugins_routing_librouting_la_LDFLAGS =
plugins_routing_librouting_la_SOURCES = \
	plugins/routing/common/deadlock_free.c plugins/routing/common/digraph.c \
	plugins/routing/common/graph_routing.c plugins/routing/common/grid.c \
	plugins/routing/common/up_down.c

module_LTLIBRARIES += \
	modules/routing-auto.la modules/routing-dimension-order.la modules/routing-lowest-latency.la \
	modules/routing-minimal-adaptive.la modules/routing-nearest-ancestor.la \
	modules/routing-shortest-path.la modules/routing-valiant.la modules/routing-xy-yx.la
modules_routing_auto_la_SOURCES = plugins/routing/auto.c
modules_routing_auto_la_LIBADD = plugins/routing/librouting.la
modules_routing_dimension_order_la_SOURCES = plugins/routing/dimension_order.c
modules_routing_dimension_order_la_LIBADD = plugins/routing/librouting.la
modules_routing_lowest_latency_la_SOURCES = plugins/routing/lowest_latency.c
modules_routing_lowest_latency_la_LIBADD = plugins/routing/librouting.la
modules_routing_minimal_adaptive_la_SOURCES = plugins/routing/minimal_adaptive.c
modules_routing_minimal_adaptive_la_LIBADD = plugins/routing/librouting.la
modules_routing_nearest_ancestor_la_SOURCES = plugins/routing/nearest_ancestor.c
modules_routing_nearest_ancestor_la_LIBADD = plugins/routing/librouting.la
modules_routing_shortest_path_la_SOURCES = plugins/routing/shortest_path.c
modules_routing_shortest_path_la_LIBADD = plugins/routing/librouting.la
modules_routing_valiant_la_SOURCES = plugins/routing/valiant.c
modules_routing_valiant_la_LIBADD = plugins/routing/librouting.la
modules_routing_xy_yx_la_SOURCES = plugins/routing/xy_yx.c
modules_routing_xy_yx_la_LIBADD = plugins/routing/librouting.la

tests_unit_run_SOURCES += tests/unit/test_graph_routing.c
tests_unit_run_LDADD += plugins/routing/librouting.la
