/* Strict JSON (RFC 8259) as a tree. */
#pragma once

#include "cli/file.h"

typedef enum { JSON_LITERAL, JSON_NUMBER, JSON_STRING, JSON_LIST, JSON_OBJECT } JsonKind;

typedef struct Json {
  JsonKind kind;
  int line;
  char *key; /* in an object */
  char *string;
  double number;
  struct Json *items; /* of a list or an object */
  int count;
} Json;

/* An error names its line. Free `root` whatever this returns. */
bool json_parse(const File *file, Json *root);
void json_free(Json *value);

/* NULL if `object` is none, or lacks the key. */
const Json *json_member(const Json *object, const char *key);
