#!/bin/sh
# deps.sh library|build|test|bundle: puts the C libraries that this machine lacks in .deps/, without root.
#   library  what the library needs
#   build    that and what the command needs
#   test     that and what the tests need
#   bundle   all of it, present here or not, so that a copy of the checkout builds on a machine with no network
# DEPS names another folder. For a cross compiler, DEB_HOST_ARCH is Debian's name for its target, such as arm64.
set -eu
mode=$1
deps=$PWD/${DEPS:-.deps}
work=$deps/work
foreign=${DEB_HOST_ARCH:-}
[ "$foreign" != "$(dpkg --print-architecture 2>/dev/null)" ] || foreign=

jpeg=libjpeg62-turbo-dev
! grep -qs '^ID.*ubuntu' /etc/os-release || jpeg=libjpeg-turbo8-dev

# header:library:package
wanted="sqlite3.h:sqlite3:libsqlite3-dev yaml.h:yaml:libyaml-dev jansson.h:jansson:libjansson-dev xxhash.h::libxxhash-dev"
[ "$mode" = library ] || wanted="$wanted zlib.h:z:zlib1g-dev zstd.h:zstd:libzstd-dev jpeglib.h:jpeg:$jpeg
  zip.h:zip:libzip-dev png.h:png16:libpng-dev webp/decode.h:webp:libwebp-dev liblzf/lzf.h:lzf:liblzf-dev"
[ "$mode" = library ] || [ "$mode" = build ] || wanted="$wanted criterion/criterion.h:criterion:libcriterion-dev"

# Whether a program that uses header $1 and library $2 builds and, where it can, starts.
usable() {
  printf '#include <stdio.h>\n#include <%s>\nint main(void) { return 0; }\n' "$1" |
    ${CC:-cc} -x c - -o "$work/probe" -isystem "$deps/include" -L"$deps/lib" -Wl,--no-as-needed \
      -Wl,--disable-new-dtags,-rpath,"$deps/lib" ${2:+-l"$2"} 2>/dev/null &&
    { [ -n "$foreign" ] || "$work/probe" 2>/dev/null; }
}

apt_here() {
  [ -z "$foreign" ] ||
    set -- -oAPT::Architecture="$foreign" -oAPT::Architectures="$foreign" -oDir::State::status=/dev/null "$@"
  apt-get -qq -oDir::State::Lists="$work/lists" -oDir::Cache="$work/cache" -oDebug::NoLocking=1 "$@"
}

read_package_lists() {
  command -v apt-get >/dev/null || return 1
  [ ! -d "$work/lists" ] || return 0
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/debs"
  apt_here update || true # one unreachable source need not stop the others
}

# Unpacks the packages under $work/root.
unpack() {
  (cd "$work/debs" && apt_here -oAPT::Sandbox::User="$(id -un)" download "$@") || return 1
  for deb in "$work"/debs/*.deb; do dpkg -x "$deb" "$work/root" && rm "$deb"; done
}

# What the packages need at run time that is not installed.
needs_of() { apt_here -s install --no-install-recommends "$@" | awk '$1 == "Inst" && $2 !~ /-dev$/ { print $2 }'; }

is_glibc() {
  case $1 in libc.so.* | libm.so.* | libdl.so.* | librt.so.* | libpthread.so.* | libresolv.so.* | ld-linux*) ;; *) return 1 ;; esac
}

# Takes an unpacked library by its soname, and all that it loads but glibc. For another machine's, which ldd cannot read.
take_unpacked() {
  ! is_glibc "$1" || return 0
  find "$work/root" -name "$1" -exec cp -L {} "$deps/lib/" \;
  for need in $(readelf --dynamic "$deps/lib/$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do take_unpacked "$need"; done
}

# Takes library $1 and all that it loads but glibc: those that were unpacked, or for a bundle every one.
take_library() {
  arch=$(${CC:-cc} -print-multiarch)
  folders=$work/root/usr/lib/$arch:$work/root/lib/$arch
  printf 'int main(void) { return 0; }\n' >"$work/main.c"
  link=$work/root/usr/lib/$arch/lib$1.so
  soname=$(basename "$(readlink "$link")" | sed 's/\(\.so\.[0-9]*\).*/\1/')
  ln -sf "$soname" "$deps/lib/lib$1.so"
  if [ -n "$foreign" ]; then
    take_unpacked "$soname"
    return
  fi
  LD_LIBRARY_PATH=$folders ${CC:-cc} "$work/main.c" -o "$work/probe" -L"${folders%%:*}" -L"${folders##*:}" \
    -Wl,--no-as-needed -l:"$soname"
  LD_LIBRARY_PATH=$folders ldd "$work/probe" | sed -n 's/ => \(.*\) (0x.*/ \1/p' | while read -r name path; do
    ! is_glibc "$name" || continue
    case $mode:$name:$path in bundle:* | *:"$soname":* | *:"$work"/*) cp -L "$path" "$deps/lib/$name" ;; esac
  done
}

take_missing() {
  missing='' packages=''
  for item in $wanted; do
    rest=${item#*:}
    if [ "$mode" = bundle ] || ! usable "${item%%:*}" "${rest%:*}"; then
      missing="$missing $item" packages="$packages ${rest#*:}"
    fi
  done
  [ -n "$missing" ] || return 0

  echo "Fetching$packages into ${DEPS:-.deps}/"
  # shellcheck disable=SC2046,SC2086
  if ! read_package_lists || ! unpack $packages $(needs_of $packages); then
    echo "Cannot fetch them. Install your system's equivalents, or copy .deps/ from \`make bundle\` elsewhere." >&2
    exit 1
  fi
  cp -R "$work"/root/usr/include/. "$deps/include/"
  find "$work/root/usr/include" -name jconfig.h -exec cp {} "$deps/include/" \; # from its architecture's folder
  for item in $missing; do
    rest=${item#*:}
    [ -z "${rest%:*}" ] || take_library "${rest%:*}"
    usable "${item%%:*}" "${rest%:*}" || { echo "${rest#*:} was fetched, but does not work here." >&2; exit 1; }
  done
}

# Debian 12 lacks LASzip. That of Debian 13 runs there, and comes from the same mirror.
unpack_laszip() {
  ! unpack liblaszip8 2>/dev/null || return 0
  # shellcheck disable=SC2016
  mirror=$(apt_here indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  [ -n "$mirror" ] || return 1
  echo "deb $mirror trixie main" >"$work/trixie.list"
  set -- -oDir::Etc::SourceList="$work/trixie.list" -oDir::Etc::SourceParts=/dev/null -oAcquire::Languages=none
  apt_here "$@" update && unpack "$@" liblaszip8
}

# The command loads LASzip only to read a .laz file, so it builds without. The C++ runtime stays the system's own.
take_laszip() {
  [ "$mode" = bundle ] || ! usable stddef.h :liblaszip.so.8 || return 0
  echo "Fetching liblaszip8 into ${DEPS:-.deps}/"
  if read_package_lists && unpack_laszip; then
    cp -L "$work"/root/usr/lib/*/liblaszip.so.8 "$deps/lib/"
  else
    echo "Cannot fetch LASzip. The command will read .laz files once liblaszip.so.8 is installed." >&2
    [ "$mode" != bundle ]
  fi
}

rm -rf "$work"
mkdir -p "$work" "$deps/include" "$deps/lib"
trap 'rm -rf "$work"' EXIT
take_missing
case $mode in build | bundle) take_laszip ;; esac
