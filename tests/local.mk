check_PROGRAMS = tests/unit/run
tests_unit_run_SOURCES += tests/unit/fixture.c tests/unit/test_abi.c tests/unit/test_containers.c
tests_unit_run_LDFLAGS = -no-install
tests_unit_run_LDADD += plugins/common/libcommon.a libdesim-sdk.la libdesim.la $(CSV_LIBS) \
	$(GLIB_LIBS) $(CRITERION_LIBS) -lm

TEST_ENVIRONMENT = DESIM_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1 \
	CC='$(CC)' CFLAGS='$(CFLAGS)'

check-local: all tests/unit/run
	tests/unit/run
	$(TEST_ENVIRONMENT) $(PYTEST) -n auto $(srcdir)/tests/system $(srcdir)/tests/validation

SEEDS = 0-4999
check-random: all
	$(TEST_ENVIRONMENT) DESIM_SEEDS=$(SEEDS) $(PYTEST) -n auto -rf \
		$(srcdir)/tests/system/test_random_graphs.py $(srcdir)/tests/system/test_random_workloads.py

installcheck-local:
	$(TEST_ENVIRONMENT) DESIM_PREFIX=$(prefix) $(PYTEST) $(srcdir)/tests/installed

bench: all
	$(TEST_ENVIRONMENT) PYTHONPATH=$(srcdir)/tests \
		/usr/bin/python3 $(srcdir)/tests/bench/main.py $(TOPICS) $(PEERS)

.PHONY: bench check-random

lint-flags: $(BUILT_SOURCES)
	@echo -std=c23 -DPACKAGE_VERSION=\"$(VERSION)\" -I$(abs_builddir) -I$(abs_srcdir) \
		$(filter -DHAVE_%,$(DEFS)) $(subst -I$(srcdir),-I$(abs_srcdir),$(AM_CPPFLAGS)) -UNDEBUG

.PHONY: lint-flags
