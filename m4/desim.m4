dnl DESIM_REQUIRE_LIBRARY(PREFIX, NAME, FUNCTION)
dnl Sets PREFIX_LIBS for a library that has no pkg-config file.
AC_DEFUN([DESIM_REQUIRE_LIBRARY],
  [AC_CHECK_LIB([$2], [$3], [AC_SUBST([$1_LIBS], [-l$2])], [AC_MSG_ERROR([lib$2 is needed])])])

dnl DESIM_OPTIONAL_PACKAGE(NAME, PKG-CONFIG-MODULES, FEATURE, [EXTRA-CONDITION])
dnl Adds --with-NAME and --without-NAME; by default the package is used if it is found. Sets
dnl NAME_CFLAGS and NAME_LIBS, and HAVE_NAME as a C macro and as an Automake conditional.
AC_DEFUN([DESIM_OPTIONAL_PACKAGE],
  [AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [build without $3])])
   found=no
   AS_IF([test "$AS_TR_SH([with_$1])" != no && m4_default([$4], [true])],
     [PKG_CHECK_MODULES(AS_TR_CPP([$1]), [$2], [found=yes], [:])])
   AS_CASE(["$found,$AS_TR_SH([with_$1])"],
     [yes,*], [AC_DEFINE(AS_TR_CPP([HAVE_$1]))],
     [no,yes], [AC_MSG_ERROR([--with-$1 was given, but $1 was not found])],
     [no,], [AC_MSG_WARN([$1 was not found; building without $3])])
   AM_CONDITIONAL(AS_TR_CPP([HAVE_$1]), [test "$found" = yes])])

dnl DESIM_REQUIRE_COMPILER
dnl Clang is for the fuzzers.
AC_DEFUN([DESIM_REQUIRE_COMPILER],
  [AC_MSG_CHECKING([for GCC 16 or Clang 22])
   AC_COMPILE_IFELSE(
     [AC_LANG_SOURCE([[
#if __GNUC__ < 16 && __clang_major__ < 22
#error too old
#endif
]])],
     [AC_MSG_RESULT([yes])],
     [AC_MSG_RESULT([no])
      AC_MSG_ERROR([desim is C23 and needs GCC 16 or later, which $CC is not; name one with CC=])])])
