if HAVE_CLP
module_LTLIBRARIES += modules/solver-clp.la
modules_solver_clp_la_SOURCES = plugins/solvers/clp.c
modules_solver_clp_la_LIBADD = $(CLP_LIBS)
endif
