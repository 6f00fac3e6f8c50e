#include "cli/json_reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64 };

typedef struct {
  const char *name, *at, *end; /* the text has a terminator at `end` */
  int line;
} Reader;

static bool expected(const Reader *reader, const char *what) {
  const int shown = (int)strcspn(reader->at, "\r\n");
  if (reader->at == reader->end)
    return FAILED("%s, line %d: the file ends where %s should be", reader->name, reader->line, what);
  if (!isprint((unsigned char)*reader->at))
    return FAILED("%s, line %d: expected %s, not the byte 0x%02x", reader->name, reader->line, what,
                  (unsigned char)*reader->at);
  return FAILED("%s, line %d: expected %s, not '%.*s'", reader->name, reader->line, what,
                shown < 20 ? shown : 20, reader->at);
}

static void skip_space(Reader *reader) {
  for (; *reader->at && strchr(" \t\r\n", *reader->at); reader->at++)
    reader->line += *reader->at == '\n';
}

static bool take(Reader *reader, const char *token) {
  skip_space(reader);
  const bool is_next = strncmp(reader->at, token, strlen(token)) == 0;
  reader->at += is_next ? strlen(token) : 0;
  return is_next;
}

static bool take_digits(const char **at) {
  const size_t count = strspn(*at, "0123456789");
  *at += count;
  return count;
}

/* strtod alone would also take "+1", ".5", "0x1" and "nan". */
static bool parse_number(Reader *reader, double *number) {
  const char *digits = reader->at + (*reader->at == '-'), *at = digits;
  bool fine = take_digits(&at) && (*digits != '0' || at == digits + 1);
  if (fine && *at == '.') {
    at++;
    fine = take_digits(&at);
  }
  if (fine && (*at == 'e' || *at == 'E')) {
    at += 1 + (at[1] == '+' || at[1] == '-');
    fine = take_digits(&at);
  }
  if (!fine)
    return expected(reader, "a value");
  *number = strtod(reader->at, NULL);
  reader->at = at;
  return true;
}

/* The value of the \uXXXX at `at`, or 0. */
static long code_unit(const char *at) {
  char digits[5] = {0};
  if (strncmp(at, "\\u", 2) != 0 || strspn(at + 2, "0123456789abcdefABCDEF") < 4)
    return 0;
  return strtol(memcpy(digits, at + 2, 4), NULL, 16);
}

static void append_utf8(char **to, long code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *(*to)++ = (char)((more ? 0xff80 >> more : 0) | code >> 6 * more);
  for (int i = more - 1; i >= 0; i--)
    *(*to)++ = (char)(0x80 | (code >> 6 * i & 0x3f));
}

static bool parse_escape(Reader *reader, char **to) {
  static const char LETTERS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
  const char *letter = reader->at[1] ? strchr(LETTERS, reader->at[1]) : NULL;
  if (letter) {
    *(*to)++ = MEANINGS[letter - LETTERS];
    reader->at += 2;
    return true;
  }
  enum { UNIT_BYTES = 6, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, PAYLOAD = 0x3ff };
  const long unit = code_unit(reader->at);
  const long next = (unit & ~PAYLOAD) == HIGH_SURROGATE ? code_unit(reader->at + UNIT_BYTES) : 0;
  const bool is_pair = (next & ~PAYLOAD) == LOW_SURROGATE;
  if (!unit)
    return expected(reader, "an escape such as \\\\ or \\u00e9");
  append_utf8(to, is_pair ? 0x10000 + ((unit & PAYLOAD) << 10) + (next & PAYLOAD) : unit);
  reader->at += is_pair ? 2 * UNIT_BYTES : UNIT_BYTES;
  return true;
}

/* From just after the opening quote. */
static bool parse_string(Reader *reader, char **string) {
  size_t bound = 0; /* no escape is shorter than what it stands for */
  while (reader->at[bound] && reader->at[bound] != '"')
    bound += reader->at[bound] == '\\' && reader->at[bound + 1] ? 2 : 1;
  char *to = *string = calloc(bound + 1, 1);
  if (!to)
    return FAILED("out of memory");
  while (*reader->at != '"') {
    if ((unsigned char)*reader->at < ' ')
      return expected(reader, "a closing quote");
    if (*reader->at != '\\')
      *to++ = *reader->at++;
    else if (!parse_escape(reader, &to))
      return false;
  }
  reader->at++;
  return true;
}

static Json *add_item(Json *container) {
  const int count = container->count;
  if ((count & (count - 1)) == 0) { /* full at each power of two */
    Json *grown = reallocarray(container->items, count ? 2 * (size_t)count : 1, sizeof *grown);
    if (!grown)
      return NULL;
    container->items = grown;
  }
  return memset(&container->items[container->count++], 0, sizeof(Json));
}

static bool parse_key(Reader *reader, const Json *object, Json *item) {
  return (take(reader, "\"") || expected(reader, "a key in double quotes")) &&
         parse_string(reader, &item->key) &&
         (json_member(object, item->key) == item ||
          FAILED("%s, line %d: \"%s\" is given twice", reader->name, reader->line, item->key)) &&
         (take(reader, ":") || expected(reader, "':'"));
}

static bool parse_value(Reader *reader, int depth, Json *value);

static bool parse_items(Reader *reader, int depth, JsonKind kind, Json *container) {
  const bool is_object = kind == JSON_OBJECT;
  const char *closer = is_object ? "}" : "]";
  container->kind = kind;
  if (depth == MAX_DEPTH)
    return FAILED("%s, line %d: nested more than %d deep", reader->name, reader->line, MAX_DEPTH);
  if (take(reader, closer))
    return true;
  do {
    Json *item = add_item(container);
    if (!item)
      return FAILED("out of memory");
    if ((is_object && !parse_key(reader, container, item)) || !parse_value(reader, depth + 1, item))
      return false;
  } while (take(reader, ","));
  return take(reader, closer) || expected(reader, is_object ? "',' or '}'" : "',' or ']'");
}

static bool parse_value(Reader *reader, int depth, Json *value) {
  skip_space(reader);
  value->line = reader->line;
  if (take(reader, "true") || take(reader, "false") || take(reader, "null"))
    return true;
  if (take(reader, "["))
    return parse_items(reader, depth, JSON_LIST, value);
  if (take(reader, "{"))
    return parse_items(reader, depth, JSON_OBJECT, value);
  value->kind = take(reader, "\"") ? JSON_STRING : JSON_NUMBER;
  return value->kind == JSON_STRING ? parse_string(reader, &value->string)
                                    : parse_number(reader, &value->number);
}

bool json_parse(const File *file, Json *root) {
  *root = (Json){0};
  char *text = calloc(file->length + 1, 1);
  if (!text)
    return FAILED("out of memory for %s", file->name);
  memcpy(text, file->bytes, file->length);
  Reader reader = {file->name, text + file_mark_bytes(file), text + file->length, 1};
  bool fine = parse_value(&reader, 0, root);
  skip_space(&reader);
  fine = fine && (reader.at == reader.end || expected(&reader, "the end of the file"));
  free(text);
  return fine;
}

void json_free(Json *value) {
  for (int i = 0; i < value->count; i++)
    json_free(&value->items[i]);
  free(value->items);
  free(value->key);
  free(value->string);
  *value = (Json){0};
}

const Json *json_member(const Json *object, const char *key) {
  for (int i = 0; object->kind == JSON_OBJECT && i < object->count; i++)
    if (strcmp(object->items[i].key, key) == 0)
      return &object->items[i];
  return NULL;
}
