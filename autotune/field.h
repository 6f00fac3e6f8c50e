/* The values that a problem's field, or an operator's scalar argument, may take. */
#pragma once

#include <jit3d/op.h>

#include "base/document.h"
#include "base/params.h"

enum { MAX_FIELD_WORDS = 24 };

typedef enum { FIELD_INTEGER, FIELD_REAL, FIELD_INTEGERS, FIELD_REALS } FieldType;

typedef union {
  int64_t integer;
  double real;
  j3d_integers integers;
  j3d_reals reals;
} Scalar;

/* Its code is the number or the dtype that it names, or else its place in the list. */
typedef struct {
  char text[WORD_BYTES];
  int64_t code;
} Word;

/* Its strings belong to the document that it was read from. */
typedef struct {
  const char *name;
  FieldType type;
  int word_count;
  Scalar least, most; /* if it has no words */
  Word words[MAX_FIELD_WORDS];
  const char *fallback;      /* the default as written, or NULL */
  const char *parameter;     /* of the templates, which it sets; or NULL */
  bool hides_default;        /* a problem's text leaves it out at its default */
  char expected[LINE_BYTES]; /* for messages: "from 1 to 4" */
} Field;

/* Up to 31 of a-z, 0-9 and _, beginning with a letter: manifests are read without regard to case. */
bool is_plain_name(const char *name);

/* Reads the keys `values`, `range`, `extent`, `real`, `length`, `default` and `parameter`. */
j3d_status field_read(Node node, Field *field);

static inline bool field_is_list(const Field *field) { return field->type >= FIELD_INTEGERS; }

static inline size_t field_bytes(const Field *field) {
  return field->type == FIELD_INTEGERS ? sizeof(j3d_integers)
         : field->type == FIELD_REALS  ? sizeof(j3d_reals)
                                       : sizeof(int64_t);
}

/* Whether the text is a value of the field's type, or one of its words. */
bool field_parse(const Field *field, const char *text, Scalar *value);
bool field_allows(const Field *field, const Scalar *value);

static inline bool field_allows_integer(const Field *field, int64_t value) {
  for (int i = 0; i < field->word_count; i++)
    if (field->words[i].code == value)
      return true;
  return !field->word_count && value >= field->least.integer && value <= field->most.integer;
}

/* The one spelling of a value. */
const char *field_format(const Field *field, const Scalar *value, char text[LINE_BYTES]);
#define FIELD_TEXT(field, value) field_format(field, value, (char[LINE_BYTES]){0})

/* A dtype, tf32 included, or 0. */
int64_t dtype_code(const char *word);
static inline j3d_dtype stored_dtype(int64_t code) { return (j3d_dtype)(code & 0xff); }
