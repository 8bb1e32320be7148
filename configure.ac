AC_PREREQ([2.69])
AC_INIT([opscope], [0.2.0])
AC_CONFIG_SRCDIR([libutil/base.h])
AC_CONFIG_HEADERS([config.h:build-aux/config.h.in])

: "${CFLAGS=-O2 -g}"
AC_PROG_CC
AC_CHECK_TOOL([AR], [ar], [ar])
AC_CHECK_TOOL([OBJCOPY], [objcopy], [objcopy])
AC_CHECK_TOOL([PKG_CONFIG], [pkg-config], [false])
AC_ARG_VAR([PYTHON], [Python with pytest, for make check])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])
AC_ARG_WITH([debuginfod],
  [AS_HELP_STRING([--without-debuginfod], [never fetch debug information from a server])])

AC_ARG_WITH([bpf], [AS_HELP_STRING([--without-bpf], [build no BPF programs])])

AC_ARG_WITH([bpf-unwinder],
  [AS_HELP_STRING([--without-bpf-unwinder], [always unwind copies of stacks, and never in the kernel])])

AC_ARG_WITH([fleet], [AS_HELP_STRING([--without-fleet], [build no oppush, and link no libcurl])])

missing= debian= fedora=
dnl OP_LACKS(WHAT, DEBIAN-PACKAGE, FEDORA-PACKAGE): all are reported together at the end.
AC_DEFUN([OP_LACKS], [missing="$missing $1" debian="$debian $2" fedora="$fedora $3"])
dnl OP_NEEDS(LIBRARY, FUNCTION, HEADER, DEBIAN-PACKAGE, FEDORA-PACKAGE)
AC_DEFUN([OP_NEEDS], [
  found=no
  AC_CHECK_HEADER([$3], [AC_CHECK_LIB([$1], [$2], [found=yes])], [], [#define PACKAGE "opscope"])
  AS_IF([test $found = no], [OP_LACKS([lib$1], [$4], [$5])])])

AS_IF([test "$PKG_CONFIG" = false], [OP_LACKS([pkg-config], [pkg-config], [pkgconf-pkg-config])])
XML_CFLAGS=`$PKG_CONFIG --cflags libxml-2.0 2>/dev/null | sed 's/-I\//-isystem \//g'`
CPPFLAGS="$CPPFLAGS $XML_CFLAGS"

AC_CHECK_HEADER([linux/perf_event.h], [],
  [OP_LACKS([linux/perf_event.h], [linux-libc-dev], [kernel-headers])])
AC_CHECK_HEADER([xxhash.h], [], [OP_LACKS([xxHash], [libxxhash-dev], [xxhash-devel])])
AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [demangle=yes; break])
AS_IF([test "$demangle" != yes], [OP_LACKS([libiberty], [libiberty-dev], [binutils-devel])])
OP_NEEDS([bfd], [bfd_init], [bfd.h], [binutils-dev], [binutils-devel])
OP_NEEDS([opcodes], [disassembler], [dis-asm.h], [binutils-dev], [binutils-devel])
OP_NEEDS([popt], [poptGetContext], [popt.h], [libpopt-dev], [popt-devel])
OP_NEEDS([inih], [ini_parse_stream], [ini.h], [libinih-dev], [inih-devel])
OP_NEEDS([xml2], [xmlNewTextWriter], [libxml/xmlwriter.h], [libxml2-dev], [libxml2-devel])
OP_NEEDS([elf], [elf_begin], [gelf.h], [libelf-dev], [elfutils-libelf-devel])
OP_NEEDS([dw], [dwarf_begin_elf], [elfutils/libdw.h], [libdw-dev], [elfutils-devel])
OP_NEEDS([pfm], [pfm_initialize], [perfmon/pfmlib.h], [libpfm4-dev], [libpfm-devel])
OP_NEEDS([traceevent], [tep_parse_format], [traceevent/event-parse.h], [libtraceevent-dev],
  [libtraceevent-devel])
AC_CHECK_LIB([traceevent], [tep_set_loglevel],
  [AC_DEFINE([HAVE_TEP_SET_LOGLEVEL], [1], [Define if libtraceevent can be silenced, as from 1.3.])])
OP_NEEDS([zstd], [ZSTD_compress], [zstd.h], [libzstd-dev], [libzstd-devel])
OP_NEEDS([lzma], [lzma_code], [lzma.h], [liblzma-dev], [xz-devel])
OP_NEEDS([z], [crc32], [zlib.h], [zlib1g-dev], [zlib-devel])
OP_NEEDS([ncursesw], [resizeterm], [curses.h], [libncurses-dev], [ncurses-devel])
OP_NEEDS([jansson], [json_pack], [jansson.h], [libjansson-dev], [jansson-devel])
OP_NEEDS([protobuf-c], [protobuf_c_message_pack], [protobuf-c/protobuf-c.h], [libprotobuf-c-dev],
  [protobuf-c-devel])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c], [false])
AS_IF([test "$PROTOC_C" = false],
  [OP_LACKS([protoc-c], [protobuf-c-compiler], [protobuf-c-compiler])])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing:$missing
  Debian, Ubuntu: sudo apt-get install$debian
  Fedora:         sudo dnf install$fedora])])

AC_CHECK_DECL([dis_style_text],
  [AC_DEFINE([HAVE_STYLED_DISASSEMBLER], [1], [Define for libopcodes 2.39 or newer.])], [],
  [#define PACKAGE "opscope"
   #include <dis-asm.h>])

debuginfod="no (Debian: libdebuginfod-dev, Fedora: elfutils-debuginfod-client-devel)"
AS_IF([test "$with_debuginfod" != no], [AC_CHECK_HEADERS([elfutils/debuginfod.h], [debuginfod=yes])])
dnl Without them, optrace names no files, and an off-CPU profile copies every stack.
bpf="no (Debian: clang libbpf-dev, Fedora: clang libbpf-devel)"
AC_CHECK_PROGS([CLANG], [clang], [false])
BPF_FLAGS="-target bpf -idirafter /usr/include/`$CLANG -print-multiarch 2>/dev/null || gcc -print-multiarch`"
AS_CASE([`$CC -dumpmachine`], [aarch64*], [BPF_FLAGS="$BPF_FLAGS -DOP_FOR_ARM64"])
AC_SUBST([BPF_FLAGS])
AS_IF([test "$with_bpf" != no &&
  printf '%s\n' '#include <linux/bpf.h>' '#include <bpf/bpf_helpers.h>' '#include <bpf/bpf_core_read.h>' \
    '#if defined barrier_var && defined bpf_core_field_offset' '#else' '#error' '#endif' |
    $CLANG $BPF_FLAGS -xc -c - -o /dev/null 2>/dev/null],
  [AC_CHECK_LIB([bpf], [bpf_object__open_mem], [bpf=yes LIBS="-lbpf $LIBS" BPF_PROGRAMS="waits calls tasks"
    AC_DEFINE([HAVE_BPF], [1], [Define if the BPF programs are built.])])])
unwinder=no
AS_IF([test "$bpf" = yes && test "$with_bpf_unwinder" != no &&
  printf '%s\n' '#include <linux/bpf.h>' '#include <bpf/bpf_helpers.h>' 'long loop(void) { return bpf_loop(0, 0, 0, 0); }' |
    $CLANG $BPF_FLAGS -Werror -xc -c - -o /dev/null 2>/dev/null],
  [unwinder=yes BPF_PROGRAMS="$BPF_PROGRAMS unwind resources python hotspot v8 php ruby perl"
    AC_DEFINE([HAVE_BPF_UNWINDER], [1], [Define if the BPF unwinder is built.])])
AC_SUBST([BPF_PROGRAMS])
fleet="no (Debian: libcurl4-openssl-dev, Fedora: libcurl-devel)"
AS_IF([test "$with_fleet" != no], [AC_CHECK_HEADER([curl/curl.h], [AC_CHECK_LIB([curl], [curl_url_get],
  [fleet=yes FLEET=libfleet AC_DEFINE([HAVE_FLEET], [1], [Define if libfleet is built.])])])])
AC_SUBST([FLEET])
cmocka="no (Debian: libcmocka-dev, Fedora: libcmocka-devel)"
AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [cmocka=yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
opscope $PACKAGE_VERSION will be installed in $prefix
  debuginfod:             $debuginfod
  BPF programs:           $bpf
  BPF unwinder:           $unwinder
  oppush and --from:      $fleet
  cmocka, for make check: $cmocka"])
