EXTRA_DIST += plugins/formats/chakra/trace.proto

plugins/formats/chakra/%.pb-c.c plugins/formats/chakra/%.pb-c.h: plugins/formats/chakra/%.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $<

if HAVE_PROTOBUF_C
CHAKRA_GENERATED = plugins/formats/chakra/trace.pb-c.c plugins/formats/chakra/trace.pb-c.h
BUILT_SOURCES += $(CHAKRA_GENERATED)
CLEANFILES += $(CHAKRA_GENERATED)

noinst_LTLIBRARIES += plugins/formats/chakra/libchakra.la
plugins_formats_chakra_libchakra_la_LDFLAGS =
plugins_formats_chakra_libchakra_la_SOURCES = \
	plugins/formats/chakra/dependencies.c plugins/formats/chakra/read.c
nodist_plugins_formats_chakra_libchakra_la_SOURCES = $(CHAKRA_GENERATED)
plugins_formats_chakra_libchakra_la_LIBADD = $(PROTOBUF_C_LIBS)
endif
