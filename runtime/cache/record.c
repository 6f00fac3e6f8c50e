#include "runtime/cache/record.h"

#include <inttypes.h>
#include <string.h>

static const char VERSION[] = "1\t";

#define STRING(member)                                                                                       \
  { offsetof(Winner, member), sizeof((Winner *)0)->member }
#define NUMBER(member)                                                                                       \
  { offsetof(Winner, member), 0 }

static const struct {
  size_t offset, capacity; /* 0 for an int64_t */
} FIELDS[] = {STRING(operation),   STRING(device),  STRING(problem),     NUMBER(bucket),
              NUMBER(provisional), STRING(variant), NUMBER(run_ns),      NUMBER(prepare_ns),
              STRING(backend),     STRING(target),  STRING(fingerprint), NUMBER(created_us),
              STRING(provenance)};

void record_format(const Winner *winner, Text *line) {
  const size_t start = line->length;
  text_printf(line, "%s", VERSION);
  for (int i = 0; i < COUNT_OF(FIELDS); i++) {
    const char *field = (const char *)winner + FIELDS[i].offset;
    if (FIELDS[i].capacity)
      text_printf(line, "%.*s\t", (int)strcspn(field, "\t\r\n"), field);
    else
      text_printf(line, "%" PRId64 "\t", *(const int64_t *)field);
  }
  if (!line->failed)
    text_printf(line, "%s", digest_of(line->data + start, line->length - start).hex);
}

bool record_is_intact(const char *line) {
  const char *tab = strrchr(line, '\t');
  return tab && same(tab + 1, digest_of(line, (size_t)(tab + 1 - line)).hex);
}

bool record_parse(const char *line, Winner *winner) {
  if (!starts_with(line, VERSION) || !record_is_intact(line))
    return false;
  const char *at = line + strlen(VERSION);
  for (int i = 0; i < COUNT_OF(FIELDS); i++) {
    const int length = (int)strcspn(at, "\t");
    char *field = (char *)winner + FIELDS[i].offset, digits[WORD_BYTES];
    const bool read = FIELDS[i].capacity
                          ? format_into(field, FIELDS[i].capacity, "%.*s", length, at)
                          : FORMAT(digits, "%.*s", length, at) && parse_integer(digits, (int64_t *)field);
    if (!read || !at[length])
      return false;
    at += length + 1;
  }
  return winner->bucket >= 0 && winner->bucket < 63;
}

void record_prefix(const Winner *like, char prefix[RECORD_PREFIX_BYTES]) {
  if (like && *like->device)
    format_into(prefix, RECORD_PREFIX_BYTES, "%s%s\t%s\t%s\t", VERSION, like->operation, like->device,
                like->problem);
  else
    format_into(prefix, RECORD_PREFIX_BYTES, "%s%s%s", VERSION, like ? like->operation : "",
                like ? "\t" : "");
}
