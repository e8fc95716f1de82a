# `make` builds the plugin, and `make check` tests it.
DESIM ?= @DESIM@
export PKG_CONFIG_PATH := $(PKG_CONFIG_PATH):@LIBDIR@/pkgconfig
CFLAGS ?= -O2 -g -Wall -Wextra
DESIM_FLAGS := $(shell PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)' pkg-config --cflags --libs desim)

# -z defs makes a missing function an error now, and not when the plugin is loaded.
@NAME@.so: @NAME@.c
	$(CC) -std=c23 $(CFLAGS) -shared -fPIC -Wl,-z,defs -o $@ $^ $(DESIM_FLAGS)

check: @NAME@.so
	DESIM='$(DESIM)' bash test.bash

clean:
	rm -f @NAME@.so

.PHONY: check clean
