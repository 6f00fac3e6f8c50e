/* A winner as one checksummed line of tab-separated fields. The log and the database both hold this form. */
#pragma once

#include "runtime/cache/cache.h"

/* Appends the line, without a newline. */
void record_format(const Winner *winner, Text *line);

/* False if the line is damaged, or of a later format. */
bool record_parse(const char *line, Winner *winner);
