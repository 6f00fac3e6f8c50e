#!/bin/sh
# guides.sh PREFIX PAGE...: follows each page as a new user with jit3d installed in PREFIX, and no GPU.
# A guide's ```sh blocks run in order in one shell. Of README.md, the first ```c block is built and run.
set -eu
prefix=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The GPU compilers from `make toolchains` stand in for the user's own.
newest() { ls -d "$PWD"/.toolchains/$1 2>/dev/null | tail -n 1; }
: "${JIT3D_NVRTC:=$(newest 'nvrtc/lib/libnvrtc.so.??')}" "${JIT3D_HIPRTC:=$(newest 'rocm/lib/libhiprtc.so.?')}"

# blocks LANGUAGE MOST PAGE
blocks() {
  awk -v fence="\`\`\`$1" -v most="$2" '
    inside && $0 == "```" { inside = 0; if (++count == most) exit }
    inside
    $0 == fence { inside = 1 }' "$3"
}

# Writes the commands of page $1 to $2/script, and fails if it has none.
extract() {
  if [ "${1##*/}" = README.md ]; then
    blocks c 1 "$1" >"$2/folder/app.c"
    echo 'cc -Wall -Werror app.c $(pkg-config --cflags --libs jit3d) -o app; ./app' >"$2/script"
    [ -s "$2/folder/app.c" ]
  else
    blocks sh 0 "$1" >"$2/script"
    [ -s "$2/script" ]
  fi
}

for page; do
  user=$(mktemp -d "$work/XXXXXX")
  mkdir "$user/home" "$user/folder"
  if ! extract "$page" "$user"; then
    echo "$page has nothing to run" >&2
    [ "${page##*/}" = README.md ] && continue || exit 1
  fi
  started=$(date +%s)
  if ! (cd "$user/folder" && env -i HOME="$user/home" PATH="$prefix/bin:$PATH" LD_LIBRARY_PATH="$prefix/lib" \
    PKG_CONFIG_PATH="$prefix/lib/pkgconfig" CMAKE_PREFIX_PATH="$prefix" JIT3D_BACKEND=host CUDA_VISIBLE_DEVICES= \
    ${JIT3D_NVRTC:+"JIT3D_NVRTC=$JIT3D_NVRTC"} ${JIT3D_HIPRTC:+"JIT3D_HIPRTC=$JIT3D_HIPRTC"} \
    timeout 600 sh -eux ../script) </dev/null >"$user/log" 2>&1; then
    cat "$user/log" >&2
    echo "$page fails at the last command above" >&2
    exit 1
  fi
  [ -z "${V:-}" ] || cat "$user/log"
  echo "$page works ($(($(date +%s) - started)) s)"
done
