noinst_LTLIBRARIES += collectives/libcollective.la
collectives_libcollective_la_LDFLAGS =
collectives_libcollective_la_SOURCES = \
	collectives/common/binary_tree.c collectives/common/butterfly.c \
	collectives/common/chunk_parameter.c collectives/common/greedy.c \
	collectives/common/greedy_arcs.c collectives/common/grid.c \
	collectives/common/group_hierarchy.c collectives/common/hierarchy.c \
	collectives/common/multilevel.c

module_LTLIBRARIES += \
	modules/collective-alternate-ring-2d.la modules/collective-cluster.la \
	modules/collective-direct.la modules/collective-double-binary-tree.la \
	modules/collective-halving-doubling.la modules/collective-hierarchical.la \
	modules/collective-multitree.la modules/collective-ring-2d.la modules/collective-swing.la \
	modules/collective-tacos.la modules/collective-tree.la modules/collective-tto.la \
	modules/collective-auto.la modules/collective-optimal.la modules/collective-ring.la \
	modules/collective-supermesh.la
modules_collective_alternate_ring_2d_la_SOURCES = collectives/alternate_ring_2d.c
modules_collective_alternate_ring_2d_la_LIBADD = collectives/libcollective.la
modules_collective_cluster_la_SOURCES = collectives/cluster.c
modules_collective_direct_la_SOURCES = collectives/direct.c
modules_collective_direct_la_LIBADD = collectives/libcollective.la
modules_collective_double_binary_tree_la_SOURCES = collectives/double_binary_tree.c
modules_collective_double_binary_tree_la_LIBADD = collectives/libcollective.la
modules_collective_halving_doubling_la_SOURCES = collectives/halving_doubling.c
modules_collective_halving_doubling_la_LIBADD = collectives/libcollective.la
modules_collective_hierarchical_la_SOURCES = collectives/hierarchical.c
modules_collective_hierarchical_la_LIBADD = collectives/libcollective.la
modules_collective_multitree_la_SOURCES = collectives/multitree.c
modules_collective_multitree_la_LIBADD = collectives/libcollective.la
modules_collective_ring_2d_la_SOURCES = collectives/ring_2d.c
modules_collective_ring_2d_la_LIBADD = collectives/libcollective.la
modules_collective_swing_la_SOURCES = collectives/swing.c
modules_collective_swing_la_LIBADD = collectives/libcollective.la
modules_collective_tacos_la_SOURCES = collectives/tacos.c
modules_collective_tacos_la_LIBADD = collectives/libcollective.la
modules_collective_tree_la_SOURCES = collectives/tree.c
modules_collective_tree_la_LIBADD = collectives/libcollective.la
modules_collective_tto_la_SOURCES = collectives/tto.c
modules_collective_tto_la_LIBADD = collectives/libcollective.la
modules_collective_auto_la_SOURCES = \
	collectives/auto/auto.c collectives/auto/autotune.c collectives/auto/candidate.c \
	collectives/auto/isolated_plan.c collectives/auto/traffic_bound.c
modules_collective_optimal_la_SOURCES = \
	collectives/optimal/chunk_selection.c collectives/optimal/edge_exchange.c \
	collectives/optimal/optimal.c collectives/optimal/prim.c collectives/optimal/problem.c \
	collectives/optimal/tree_packing.c collectives/optimal/unpin_paths.c
modules_collective_ring_la_SOURCES = collectives/ring/ring.c collectives/ring/ring_embedding.c
modules_collective_ring_la_LIBADD = collectives/libcollective.la
modules_collective_supermesh_la_SOURCES = \
	collectives/supermesh/link_map.c collectives/supermesh/spanning_trees.c \
	collectives/supermesh/supermesh.c
modules_collective_supermesh_la_LIBADD = collectives/libcollective.la
