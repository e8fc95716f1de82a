pkgconfig_DATA = packaging/desim.pc
dist_man_MANS = packaging/desim.1

cpsdir = $(libdir)/cps
cps_DATA = packaging/desim.cps

packaging/desim.pc packaging/desim.cps: %: %.in Makefile
	$(AM_V_GEN)sed -e 's|[@]VERSION@|$(VERSION)|' \
		-e 's|[@]LIBDIR_FROM_PC@|$(call relative_path,$(pkgconfigdir),$(libdir))|' \
		-e 's|[@]INCLUDEDIR_FROM_PC@|$(call relative_path,$(pkgconfigdir),$(includedir))|' \
		-e 's|[@]LIBDIR@|$(call relative_path,$(prefix),$(libdir))|' \
		-e 's|[@]INCLUDEDIR@|$(call relative_path,$(prefix),$(includedir))|' $< >$@

completiondir = $(datadir)/bash-completion/completions
completion_DATA = packaging/desim
packaging/desim: packaging/desim.bash
	$(AM_V_GEN)cp $< $@

CLEANFILES += packaging/desim.pc packaging/desim.cps packaging/desim
EXTRA_DIST += packaging/desim.pc.in packaging/desim.cps.in packaging/desim.bash
