AC_INIT([desim], [0.1.0])
AC_CONFIG_SRCDIR([kernel/include/desim/plugin.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O2 -g}"
AC_PROG_CC
DESIM_REQUIRE_COMPILER
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.68])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
PKG_CHECK_MODULES([MSGPACK], [msgpack-c], [], [PKG_CHECK_MODULES([MSGPACK], [msgpack])])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
DESIM_REQUIRE_LIBRARY([LTDL], [ltdl], [lt_dlopen])
DESIM_REQUIRE_LIBRARY([CSV], [csv], [csv_parse])

DESIM_OPTIONAL_PACKAGE([clp], [clp], [exact all-to-all bounds])
DESIM_OPTIONAL_PACKAGE([curl], [libcurl], [downloads from the Hugging Face hub])
DESIM_OPTIONAL_PACKAGE([expat], [expat], [reading MSCCL XML])
DESIM_OPTIONAL_PACKAGE([inih], [inih], [reading SCALE-Sim configurations])
DESIM_OPTIONAL_PACKAGE([mpi], [ompi-c], [sweeps over Open MPI])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
DESIM_OPTIONAL_PACKAGE([protobuf-c], [libprotobuf-c zlib], [Chakra traces], [test -n "$PROTOC_C"])

dnl Only `make check` needs these.
PKG_CHECK_MODULES([CRITERION], [criterion], [], [AC_MSG_WARN([make check needs criterion])])
AC_CHECK_PROGS([PYTEST], [pytest-3 pytest], [pytest])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([assertions], [AS_HELP_STRING([--enable-assertions], [check invariants at run time])])
AS_IF([test "$enable_assertions" != yes], [AC_SUBST([NDEBUG], [-DNDEBUG])])

AC_CONFIG_FILES([Makefile packaging/uninstalled.pc])
AC_OUTPUT
