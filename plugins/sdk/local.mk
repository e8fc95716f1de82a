pkginclude_HEADERS += \
	plugins/sdk/include/desim/accelerator.h \
	plugins/sdk/include/desim/algorithm.h \
	plugins/sdk/include/desim/bound.h \
	plugins/sdk/include/desim/capacity.h \
	plugins/sdk/include/desim/collective.h \
	plugins/sdk/include/desim/device.h \
	plugins/sdk/include/desim/fabric.h \
	plugins/sdk/include/desim/flits.h \
	plugins/sdk/include/desim/indices.h \
	plugins/sdk/include/desim/layer.h \
	plugins/sdk/include/desim/memory.h \
	plugins/sdk/include/desim/network.h \
	plugins/sdk/include/desim/observer.h \
	plugins/sdk/include/desim/operator.h \
	plugins/sdk/include/desim/router.h \
	plugins/sdk/include/desim/routing.h \
	plugins/sdk/include/desim/schedule.h \
	plugins/sdk/include/desim/schedule_runtime.h \
	plugins/sdk/include/desim/schedule_types.h \
	plugins/sdk/include/desim/stages.h \
	plugins/sdk/include/desim/tasks.h \
	plugins/sdk/include/desim/trees.h

libdesim_sdk_la_LIBADD = $(GLIB_LIBS) -lm
libdesim_sdk_la_LDFLAGS = $(LIBRARY_LDFLAGS) -export-symbols $(srcdir)/plugins/sdk/exports.sym \
	$(call origin_rpath,) $(LIBDESIM)
EXTRA_libdesim_sdk_la_DEPENDENCIES = libdesim.la plugins/sdk/exports.sym
EXTRA_DIST += plugins/sdk/exports.sym

libdesim_sdk_la_SOURCES = plugins/sdk/tasks/tasks.c plugins/sdk/compute/layer.c plugins/sdk/compute/memory.c
