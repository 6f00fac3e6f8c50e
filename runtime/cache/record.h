/* A winner as one checksummed line of tab-separated fields. The log and the database both hold this form. */
#pragma once

#include "runtime/cache/cache.h"

/* Appends the line, without a newline. */
void record_format(const Winner *winner, Text *line);

/* Whether its checksum holds, whatever its format. */
bool record_is_intact(const char *line);

/* False if the line is damaged, or of a later format. */
bool record_parse(const char *line, Winner *winner);

enum { RECORD_PREFIX_BYTES = 2 * LINE_BYTES };

/* How the lines that cache_find_winners wants for `like` begin. */
void record_prefix(const Winner *like, char prefix[RECORD_PREFIX_BYTES]);
