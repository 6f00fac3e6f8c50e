#include "cli/pattern.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

bool pattern_matches(const char *pattern, const char *name) {
  char whole[256];
  const int length = (int)strlen(pattern), is_anchored = length && pattern[length - 1] == '$';
  snprintf(whole, sizeof whole, "*%.*s%s", length - is_anchored, pattern, is_anchored ? "" : "*");
  return fnmatch(whole, name, 0) == 0;
}

bool patterns_allow(const Arguments *arguments, const char *name) {
  for (int i = 0; i < arguments->count; i++)
    if (pattern_matches(arguments->positional[i], name))
      return true;
  return arguments->count == 0;
}
