#!/bin/sh
# run.sh BUILD JOBS FILTER: runs the tests from the root of the checkout, behind $JIT3D_TEST_WRAPPER if it is set.
set -eu
build=$PWD/$1

# The user's own settings must not reach the tests, but for where the compilers are.
unset JIT3D_HOST_MULTIPROCESSORS JIT3D_BACKEND JIT3D_TUNE JIT3D_FROZEN JIT3D_CONFIG_DIR JIT3D_SHIPPED_CACHE JIT3D_CACHE_PER_HOST
unset JIT3D_RECORD JIT3D_TARGET JIT3D_PLUGINS JIT3D_LOG NVTX_INJECTION64_PATH
export JIT3D_TEST_BUILD="$build" JIT3D_CACHE="$build/test-cache/cache.db" JIT3D_TEMPLATE_DIR="$PWD/tests/templates"
export JIT3D_HOST_SHUFFLE="${JIT3D_HOST_SHUFFLE:-1}"
for pair in JIT3D_NVRTC=nvrtc/lib/libnvrtc.so.13 JIT3D_HIPRTC=rocm/lib/libhiprtc.so.6; do
  [ ! -e ".toolchains/${pair#*=}" ] || printenv "${pair%=*}" >/dev/null || export "${pair%=*}=$PWD/.toolchains/${pair#*=}"
done
# Without these, Criterion passes a test that leaks. The CUDA driver maps memory in ASan's shadow gap.
export ASAN_OPTIONS=abort_on_error=1:protect_shadow_gap=0 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export LSAN_OPTIONS="suppressions=$PWD/tests/leaks.txt:print_suppressions=0"

rm -rf "$build/test-scratch"
status=0
${JIT3D_TEST_WRAPPER:-} "$build/tests" --jobs "$2" --filter "$3" --tap="$build/tests.tap" || status=$?

# Tests that the filter leaves out are marked as skipped too, but with no reason of ours.
sed -n 's/^ok .*# SKIP skipped: //p' "$build/tests.tap" | sort | uniq -c | sed 's/^ *\([0-9]*\)/skipped \1:/'
passed=$(grep '^ok' "$build/tests.tap" | grep -vc '# SKIP' || true)
echo "$passed passed, $(grep -c '^not ok' "$build/tests.tap") failed, $(grep -c '# SKIP skipped: ' "$build/tests.tap") skipped"
[ "$passed" -gt 0 ] || { echo "No test passed under the filter '$3'." >&2; exit 1; }
exit "$status"
