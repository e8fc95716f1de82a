ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE $(NDEBUG) -I$(srcdir)/kernel/include -I$(srcdir)/plugins/sdk/include \
	$(patsubst -I%,-isystem %,$(GLIB_CFLAGS) $(CLP_CFLAGS) $(MPI_CFLAGS))
ARFLAGS = cr
AM_CFLAGS = -std=c23 -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wundef \
	-Wstrict-prototypes -Wmissing-prototypes $(WERROR) \
	-fexceptions -fno-plt -fno-semantic-interposition -fno-math-errno -ffp-contract=off

# Every binary finds desim's libraries by a path relative to itself. An installed tree can then be
# moved, and libtool, which does not see them as its own libraries, need not relink on installation.
LIBDESIM = -Wl,.libs/libdesim.so
LIBDESIM_SDK = -Wl,.libs/libdesim-sdk.so $(LIBDESIM)
origin_rpath = -Wl,-rpath,'$$ORIGIN$(1)'
relative_path = $(shell realpath -ms --relative-to='$(1)' '$(2)')
STRICT_LDFLAGS = -Wl,-z,defs -Wl,-z,now -Wl,--as-needed

# A fragment declares a plugin in two lines, and adds _LIBADD for any further library:
#   module_LTLIBRARIES += modules/KIND-NAME.la
#   modules_KIND_NAME_la_SOURCES = ...
moduledir = $(pkglibdir)
module_LTLIBRARIES =
AM_LDFLAGS = -module -avoid-version $(STRICT_LDFLAGS) -Wl,-Bsymbolic $(call origin_rpath,/..) \
	-Wl,plugins/common/libcommon.a $(LIBDESIM_SDK) -Wl,$(CSV_LIBS) -Wl,-lglib-2.0 $(GLIB_LIBS) -Wl,-lm
$(module_LTLIBRARIES): plugins/common/libcommon.a | libdesim-sdk.la

lib_LTLIBRARIES = libdesim.la libdesim-sdk.la
LIBRARY_LDFLAGS = -version-info 2 $(STRICT_LDFLAGS)

pkginclude_HEADERS =
noinst_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES = modules/libdesim-sdk.so.2
EXTRA_DIST = quickstart README.md CHANGELOG.md LICENSE \
	$(shell cd $(srcdir) && find kernel plugins topologies collectives workloads -name '*.h')
tests_unit_run_SOURCES =
tests_unit_run_LDADD =

include kernel/local.mk
include plugins/sdk/local.mk
include collectives/local.mk
include collectives/file/local.mk
include plugins/accelerators/roofline/local.mk
include plugins/accelerators/systolic/local.mk
include plugins/cluster/local.mk
include plugins/commands/booksim/local.mk
include plugins/commands/calibrate/local.mk
include plugins/commands/common/local.mk
include plugins/commands/export/local.mk
include plugins/commands/new/local.mk
include plugins/commands/plot/local.mk
include plugins/commands/reference/local.mk
include plugins/commands/report/local.mk
include plugins/commands/schema/local.mk
include plugins/commands/sweep/local.mk
include plugins/commands/train/local.mk
include plugins/commands/verify/local.mk
include plugins/common/local.mk
include plugins/download/local.mk
include plugins/faults/local.mk
include plugins/formats/booksim/local.mk
include plugins/formats/chakra/local.mk
include plugins/formats/local.mk
include plugins/links/local.mk
include plugins/memory/local.mk
include plugins/networks/flit/local.mk
include plugins/networks/flow/local.mk
include plugins/networks/packet/local.mk
include plugins/observers/local.mk
include plugins/power/local.mk
include plugins/routers/local.mk
include plugins/routing/local.mk
include plugins/runtime/local.mk
include plugins/sdk/bounds/local.mk
include plugins/sdk/fabric/local.mk
include plugins/sdk/schedule/local.mk
include plugins/solvers/local.mk
include plugins/training/local.mk
include topologies/local.mk
include workloads/chakra/local.mk
include workloads/collective/local.mk
include workloads/dnn/local.mk
include workloads/exchange/local.mk
include workloads/memory_traffic/local.mk
include workloads/phold/local.mk
include workloads/synthetic/local.mk
include workloads/tasks/local.mk
include workloads/transformer/local.mk
include packaging/local.mk
include tests/local.mk

# libdesim finds its plugins in the subdirectory desim/ of its own directory, and its data in desim/data.
# Links give the build tree the same shape.
all-local: libdesim.la
	@$(MKDIR_P) modules/.libs .libs/pkgconfig
	@ln -sf ../../packaging/uninstalled.pc .libs/pkgconfig/desim.pc
	@ln -sfn ../modules/.libs .libs/desim
	@ln -sf ../.libs/libdesim-sdk.so.2 modules/
	@ln -sfn $(abs_srcdir) modules/.libs/data

# Directories that are installed or distributed with all their contents.
DATA_DIRECTORIES = examples docs
DIST_DIRECTORIES = $(DATA_DIRECTORIES) tests
COPY_DIRECTORIES = tar -C $(srcdir) --exclude=__pycache__ --mode=u+w -cf -

install-data-hook:
	$(MKDIR_P) $(DESTDIR)$(pkgdatadir)
	$(COPY_DIRECTORIES) $(DATA_DIRECTORIES) | tar -C $(DESTDIR)$(pkgdatadir) --no-same-owner -xf -
	ln -sfnr $(DESTDIR)$(pkgdatadir) $(DESTDIR)$(moduledir)/data

uninstall-hook:
	rm -rf $(addprefix $(DESTDIR)$(pkgdatadir)/,$(DATA_DIRECTORIES)) $(DESTDIR)$(moduledir)/data

dist-hook:
	$(COPY_DIRECTORIES) $(DIST_DIRECTORIES) | tar -C $(distdir) -xf -
