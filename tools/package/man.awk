# awk -v version=V -f man.awk COMMAND.md OTHER.md...: the man page, from the Markdown that docs/ uses.
# The first page's title becomes the synopsis and its headings sections; each other page becomes one section.

function replace(text, from, to,    at, done) {
  for (done = ""; (at = index(text, from)); text = substr(text, at + length(from)))
    done = done substr(text, 1, at - 1) to
  return done text
}

function literal(text) {
  text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
  return replace(replace(replace(text, "^", "\\(ha"), "~", "\\(ti"), "µ", "\\(mc")
}

# Sets the font of every second piece between marks.
function emphasise(text, mark, font,    count, pieces, i) {
  count = split(text, pieces, mark)
  text = pieces[1]
  for (i = 2; i <= count; i++)
    text = text (i % 2 ? "\\fR" : font) pieces[i]
  return text
}

function prose(text,    label) {
  while (match(text, /\[[^][]*\]\([^)]*\)/)) {
    label = substr(text, RSTART + 1, RLENGTH - 1)
    text = substr(text, 1, RSTART - 1) substr(label, 1, index(label, "](") - 1) substr(text, RSTART + RLENGTH)
  }
  text = emphasise(emphasise(literal(text), "`", "\\fB"), "[*][*]", "\\fB")
  while (match(text, /\*[A-Za-z][A-Za-z ]*\*/))
    text = substr(text, 1, RSTART - 1) "\\fI" substr(text, RSTART + 1, RLENGTH - 2) "\\fR" substr(text, RSTART + RLENGTH)
  return "\\&" text
}

function enter(kind) {
  if (kind == block)
    return
  if (block == "code" || block == "fence")
    print ".EE\n.RE"
  if (kind == "code" || kind == "fence")
    print ".PP\n.RS 2\n.EX"
  if (kind == "text")
    print ".PP"
  block = kind
}

function cells(row, into,    count, i) {
  count = split(replace(row, "\\|", "\001"), into, / *\| */)
  for (i = 2; i < count; i++)
    into[i - 1] = replace(into[i], "\001", "|")
  return count - 2
}

function table_head(row) {
  enter("table")
  if (cells(row, heads) && heads[1] != "")
    print ".PP\n" prose(toupper(substr(heads[1], 1, 1)) substr(heads[1], 2) ":")
}

function table_row(row,    count, cell, i) {
  count = cells(row, cell)
  print ".TP\n" prose(cell[1])
  for (i = 2; i <= count; i++)
    if (cell[i] != "")
      print (i > 2 ? ".br\n" : "") prose((count > 2 && heads[i] != "" ? heads[i] ": " : "") cell[i])
}

function heading(macro, title) {
  enter("")
  print macro " " prose(macro == ".SH" ? toupper(title) : title)
}

BEGIN {
  print ".nr HY 0\n.TH JIT3D 1 \"\" \"jit3d " version "\"\n.nh\n.ad l"
  print ".SH NAME\njit3d \\- compile, tune and run GPU kernels for 3D perception"
}

/^ *```/                { enter(block == "fence" ? "" : "fence"); next }
block == "fence"        { print "\\&" literal($0); next }
/^# /                   { heading(".SH", NR == FNR ? "Synopsis" : substr($0, 3)); next }
/^##+ /                 { heading(NR == FNR ? ".SH" : ".SS", substr($0, index($0, " ") + 1)); next }
/^ *$/                  { enter(""); next }
/^\|[-|: ]*$/ && /-/    { next }
/^\|/                   { if (block == "table") table_row($0); else table_head($0); next }
/^(-|[0-9]+\.) /        { enter("item"); print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3"; sub(/^[^ ]+ /, "") }
block == "item"         { sub(/^ +/, ""); print prose($0); next }
/^    /                 { enter("code"); print "\\&" literal(substr($0, 5)); next }
                        { enter("text"); print prose($0) }

END {
  heading(".SH", "See also")
  print "The pages named here, and the guides, are installed in share/doc/jit3d."
}
