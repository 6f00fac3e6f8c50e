#!/bin/sh
# run.sh FOLDER SECONDS [TARGET...]: fuzzes the targets, or all of them, with FOLDER/fuzzer and FOLDER/seeds.
# With 0 SECONDS it tries a fixed number of inputs from a fixed seed. A timed run keeps its corpus for the next.
set -eu
folder=$PWD/$1 seconds=$2
shift 2
unset FUZZ_TARGET JIT3D_CONFIG_DIR JIT3D_TEMPLATE_DIR
export UBSAN_OPTIONS=print_stacktrace=1

status=0
for target in ${*:-$("$folder/fuzzer")}; do
  mkdir -p "$folder/$target/corpus" && cd "$folder/$target"
  length="-max_total_time=$seconds corpus"
  if [ "$seconds" = 0 ]; then
    rm -rf fresh && mkdir fresh
    runs=5000
    [ "$target" != laz ] || runs=300 # each starts a process
    [ "$target" != convert ] || runs=1000 # each writes two files
    length="-seed=1 -runs=$runs fresh"
  fi
  # The readers' own notes go to standard error, which is closed.
  # shellcheck disable=SC2086
  if ! FUZZ_TARGET=$target "$folder/fuzzer" -max_len=8192 -timeout=20 -malloc_limit_mb=256 -close_fd_mask=2 \
    $length "$folder/seeds/$target" >report 2>log || grep -q ' 0 accepted' report; then
    tail -n 50 log
    echo "$target failed. Its input and log are in $PWD."
    status=1
  fi
  cat report
done
exit $status
