#!/bin/sh
# abi.sh PYTHON LIBRARY: tools/abi.py notices each kind of change to the real interface, and tells breaks from additions.
set -eu
python=$1 library=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

abi() { "$python" tools/abi.py "$1" "$work/stubs.so" "$work/jit3d/jit3d.h" "$work/abi.txt"; }

# Edits a copy of the headers by sed script $1, and a stub for each of the library's functions by $2.
edit() {
  cp -R include/jit3d "$work/"
  sed -i "$1" "$work"/jit3d/*.h
  nm --dynamic --defined-only "$library" | awk '{ print "void " $3 "(void) {}" }' | sed "$2" |
    ${CC:-cc} -x c -shared -fPIC - -o "$work/stubs.so"
}

# expect FINDING HEADER_EDIT [STUB_EDIT]
expect() {
  edit "$2" "${3:-}"
  case $1 in BREAK*) verdict='This breaks' ;; *) verdict='Nothing breaks' ;; esac
  if abi check >"$work/log" || ! grep -q "^$1" "$work/log" || ! grep -q "^$verdict" "$work/log"; then
    cat "$work/log" >&2
    echo "expected '$1' and '$verdict' after the edit $2 ${3:-}" >&2
    exit 1
  fi
}

edit '' ''
abi record >/dev/null
abi check >/dev/null

expect 'BREAK *field j3d_tensor.rows was' 's/int64_t rows;/int64_t cols;/; t; s/int64_t cols;/int64_t rows;/'
expect 'BREAK *field j3d_conv_args.slope was' 's/float slope;/int32_t slope;/'
expect 'BREAK *field j3d_allocator.allocate was' 's/(\*allocate)(void \*user, size_t/(*allocate)(void *user, int/'
expect 'BREAK *function j3d_malloc was' '/j3d_malloc(/s/size_t bytes/int32_t bytes/'
expect 'BREAK *function j3d_map_bytes was' 's/int64_t sites, int64_t outputs,/int64_t outputs, int64_t sites,/'
expect 'BREAK *function j3d_free is gone' '/ j3d_free(/d' '/ j3d_free(/d'
expect 'BREAK *function j3d_free was.*not exported' '' '/ j3d_free(/d'
expect 'BREAK *constant J3D_RELU was' 's/J3D_RELU = 1/J3D_RELU = 9/'
expect 'BREAK *macro J3D_SPLAT_CAMERA_FLOATS was' 's/CAMERA_FLOATS 20/CAMERA_FLOATS 21/'
expect 'BREAK *field j3d_splat_pairs.more is new' 's/^} j3d_splat_pairs;/int64_t more; &/'
expect 'BREAK *field j3d_tensor.more is new' 's/int64_t rows;/int32_t more; &/'
expect 'BREAK *field j3d_fps_args.more is new within' 's/int32_t start; /& int32_t more;/'
expect 'addition *field j3d_fps_args.more' 's/^} j3d_fps_args;/int64_t more; &/'
expect 'addition *constant J3D_MORE' 's/J3D_RELU = 1,/& J3D_MORE = 99,/'
expect 'addition *function j3d_more: void (int a)' 's/^J3D_API void j3d_free(/J3D_API void j3d_more(int a); &/' \
  '$a void j3d_more(void) {}'
echo 'The comparison notices each kind of change'
