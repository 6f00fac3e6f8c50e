#!/bin/sh
# manual.sh COMMAND PAGE: the man page is well formed, has every verb and option of the command's help and every
# variable that the C source reads, and shows no verb, option or variable that does not exist.
set -eu
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

groff -k -man -Tascii -ww -P-cbou -rLL=200n "$2" >"$work/page" 2>"$work/faults"
"$1" --help >"$work/help"
sed -n '/^SYNOPSIS/,/^[A-Z]/p' "$work/page" >"$work/synopsis"

verbs() { sed -n 's/^ *jit3d \([a-z|]\{1,\}\).*/\1/p' "$1"; }
cache_verbs() { sed -n 's/^ *\(jit3d \)\{0,1\}cache \([a-z|]\{1,\}\).*/\2/p' "$1" | tr '|' '\n'; }
options() { grep -oE -- '(^|[ [|])(--[a-z][a-z-]*|-[a-z] )' "$1" | tr -d ' [|'; }

# lacks WHERE WANTED FOUND
lacks() {
  [ -n "$2" ] || echo "nothing to look for in $1"
  for word in $(echo "$2" | sort -u); do
    echo "$3" | grep -qxF -- "$word" || echo "$1 lacks $word"
  done
}

read_variables=$(grep -rhoE --include='*.[ch]' '"JIT3D_[A-Z_]+"' base gen runtime autotune ops train formats cli | tr -d '"')
named_variables=$(grep -oE 'JIT3D_[A-Z_]+' "$work/page")
{
  lacks 'the synopsis' "$(verbs "$work/help" && cache_verbs "$work/help")" \
    "$(verbs "$work/synopsis" && cache_verbs "$work/synopsis")"
  lacks 'the page' "$(options "$work/help")" "$(options "$work/page")"
  lacks 'the page' "$read_variables" "$named_variables"
  lacks 'the help' "$(verbs "$work/synopsis" && options "$work/synopsis")" "$(verbs "$work/help" && options "$work/help")"
  lacks 'the source' "$named_variables" "$read_variables"
} >>"$work/faults"

[ -s "$work/faults" ] || { echo 'The man page is complete' && exit; }
cat "$work/faults" >&2
echo 'The man page, which is made from docs/command.md, tuning.md and cache.md, does not match the command.' >&2
exit 1
