#!/bin/sh
# embed.sh FILE...: prints the C source of EMBEDDED_FILES (base/resources.h).
set -eu
echo '#include "base/resources.h"'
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
  echo "{\"$file\", FILE_$count, sizeof FILE_$count - 1},"
  count=$((count + 1))
done
echo '{0}};'
