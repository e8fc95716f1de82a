noinst_LTLIBRARIES += topologies/libtopology.la
topologies_libtopology_la_LDFLAGS =
topologies_libtopology_la_SOURCES = \
	topologies/common/concentrated_grid.c topologies/common/coordinates.c \
	topologies/common/grid_builder.c topologies/common/lattice.c

module_LTLIBRARIES += \
	modules/topology-file.la modules/topology-cluster.la modules/topology-cmesh.la \
	modules/topology-dims.la modules/topology-double-butterfly.la modules/topology-dragonfly.la \
	modules/topology-fat-tree.la modules/topology-flattened-butterfly.la \
	modules/topology-folded-torus.la modules/topology-fully-connected.la \
	modules/topology-hypercube.la modules/topology-kite.la modules/topology-kite-medium.la \
	modules/topology-mesh.la modules/topology-ring.la modules/topology-schedule.la \
	modules/topology-supermesh-alter.la modules/topology-supermesh-bi.la \
	modules/topology-supermesh-partial-alter.la modules/topology-supermesh-partial-bi.la \
	modules/topology-supermesh-uni.la modules/topology-switch.la modules/topology-torus.la
modules_topology_file_la_SOURCES = \
	topologies/file/file.c topologies/file/read_anynet.c topologies/file/read_edges.c
modules_topology_file_la_LIBADD = topologies/libtopology.la
modules_topology_cluster_la_SOURCES = topologies/cluster.c
modules_topology_cluster_la_LIBADD = topologies/libtopology.la
modules_topology_cmesh_la_SOURCES = topologies/cmesh.c
modules_topology_cmesh_la_LIBADD = topologies/libtopology.la
modules_topology_dims_la_SOURCES = topologies/dims.c
modules_topology_dims_la_LIBADD = topologies/libtopology.la
modules_topology_double_butterfly_la_SOURCES = topologies/double_butterfly.c
modules_topology_double_butterfly_la_LIBADD = topologies/libtopology.la
modules_topology_dragonfly_la_SOURCES = topologies/dragonfly.c
modules_topology_dragonfly_la_LIBADD = topologies/libtopology.la
modules_topology_fat_tree_la_SOURCES = topologies/fat_tree.c
modules_topology_fat_tree_la_LIBADD = topologies/libtopology.la
modules_topology_flattened_butterfly_la_SOURCES = topologies/flattened_butterfly.c
modules_topology_flattened_butterfly_la_LIBADD = topologies/libtopology.la
modules_topology_folded_torus_la_SOURCES = topologies/folded_torus.c
modules_topology_folded_torus_la_LIBADD = topologies/libtopology.la
modules_topology_fully_connected_la_SOURCES = topologies/fully_connected.c
modules_topology_fully_connected_la_LIBADD = topologies/libtopology.la
modules_topology_hypercube_la_SOURCES = topologies/hypercube.c
modules_topology_hypercube_la_LIBADD = topologies/libtopology.la
modules_topology_kite_la_SOURCES = topologies/kite.c
modules_topology_kite_la_LIBADD = topologies/libtopology.la
modules_topology_kite_medium_la_SOURCES = topologies/kite_medium.c
modules_topology_kite_medium_la_LIBADD = topologies/libtopology.la
modules_topology_mesh_la_SOURCES = topologies/mesh.c
modules_topology_mesh_la_LIBADD = topologies/libtopology.la
modules_topology_ring_la_SOURCES = topologies/ring.c
modules_topology_ring_la_LIBADD = topologies/libtopology.la
modules_topology_schedule_la_SOURCES = topologies/schedule.c
modules_topology_schedule_la_LIBADD = plugins/formats/libformats.la
modules_topology_supermesh_alter_la_SOURCES = topologies/supermesh_alter.c
modules_topology_supermesh_alter_la_LIBADD = topologies/libtopology.la
modules_topology_supermesh_bi_la_SOURCES = topologies/supermesh_bi.c
modules_topology_supermesh_bi_la_LIBADD = topologies/libtopology.la
modules_topology_supermesh_partial_alter_la_SOURCES = topologies/supermesh_partial_alter.c
modules_topology_supermesh_partial_alter_la_LIBADD = topologies/libtopology.la
modules_topology_supermesh_partial_bi_la_SOURCES = topologies/supermesh_partial_bi.c
modules_topology_supermesh_partial_bi_la_LIBADD = topologies/libtopology.la
modules_topology_supermesh_uni_la_SOURCES = topologies/supermesh_uni.c
modules_topology_supermesh_uni_la_LIBADD = topologies/libtopology.la
modules_topology_switch_la_SOURCES = topologies/switch.c
modules_topology_switch_la_LIBADD = topologies/libtopology.la
modules_topology_torus_la_SOURCES = topologies/torus.c
modules_topology_torus_la_LIBADD = topologies/libtopology.la
