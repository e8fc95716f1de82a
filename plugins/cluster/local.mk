if HAVE_MPI
module_LTLIBRARIES += modules/cluster-mpi.la
modules_cluster_mpi_la_SOURCES = plugins/cluster/mpi.c
modules_cluster_mpi_la_LIBADD = $(MPI_LIBS)
endif
