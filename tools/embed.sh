#!/bin/sh
# embed.sh FILE...: prints the C source of EMBEDDED_FILES (base/resources.h) and BUILT_INS (ops/core/registry.h).
# An operation's generated header goes among the templates, as ops/NAME.h.
set -eu
echo '#include "ops/core/registry.h"'
count=0
for file; do
  echo "static const unsigned char FILE_$count[] = {"
  od -An -v -tu1 "$file" | sed 's/  */,/g; s/^,//; s/$/,/'
  echo '0};'
  count=$((count + 1))
done
echo 'const EmbeddedFile EMBEDDED_FILES[] = {'
count=0
for file; do
  case $file in include/jit3d/*) file=templates/${file#include/jit3d/} ;; esac
  echo "{\"$file\", FILE_$count, sizeof FILE_$count - 1},"
  count=$((count + 1))
done
echo '{0}};'

operations=$(printf '%s\n' "$@" | sed -n 's|^configs/ops/\(.*\)\.yaml$|\1|p')
for name in $operations; do echo "extern const Implementation ${name}_implementation;"; done
echo 'BuiltIn BUILT_INS[] = {'
for name in $operations; do echo "{\"$name\", &${name}_implementation, NULL},"; done
echo '{0}};'
