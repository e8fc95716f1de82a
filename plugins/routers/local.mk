module_LTLIBRARIES += modules/router-vc.la
modules_router_vc_la_SOURCES = \
	plugins/routers/vc/allocator.c plugins/routers/vc/pipeline.c plugins/routers/vc/vc.c \
	plugins/routers/vc/vc_allocation.c

module_LTLIBRARIES += modules/router-output-queued.la
modules_router_output_queued_la_SOURCES = plugins/routers/output_queued.c

tests_unit_run_SOURCES += tests/unit/test_allocator.c
tests_unit_run_LDADD += plugins/routers/vc/allocator.lo
