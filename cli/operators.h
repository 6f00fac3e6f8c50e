/* The operators' declarations, plugins' included, as j3d_op_describe gives them. */
#pragma once

#include <jansson.h>
#include <string.h>

#include "formats/io/report.h"

/* A list of them all, which lasts as long as the process. NULL after a failure. */
json_t *operators_all(void);

/* A name that is unknown is a wrong call. */
bool operator_find(const char *name, const j3d_op **op, const json_t **description);

/* "" if the key is absent. */
static inline const char *text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

static inline bool text_is(const json_t *object, const char *key, const char *text) {
  return strcmp(text_at(object, key), text) == 0;
}

static inline bool flag_at(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

/* The place of the first object in the list that has this text under the key, or -1. */
int index_where(const json_t *list, const char *key, const char *text);
