# Prints configs/manifests/all.yaml from the `manifest` lists of the declarations, which have an entry a line.
BEGIN { print "# Every operation at its common widths. Generated from configs/ops/: do not edit.\nversion: 1\nproblems:" }
/^[a-z]/ { inside = $0 == "manifest:" }
inside && sub(/^  - \{/, "") {
  name = FILENAME
  gsub(/^.*\/|\.yaml$/, "", name)
  print "  - {operation: " name ($0 == "}" ? "" : ", ") $0
  listed[FILENAME]
}
END {
  for (i = 1; i < ARGC; i++)
    if (!(ARGV[i] in listed)) {
      print ARGV[i] " needs a `manifest` list of its common problems" >"/dev/stderr"
      exit 1
    }
}
