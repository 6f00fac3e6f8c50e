#include "formats/ply.h"

static const struct {
  const char *name, *alias;
  Scalar type;
} TYPES[] = {{"char", "int8", {'i', 1}},      {"uchar", "uint8", {'u', 1}},   {"short", "int16", {'i', 2}},
             {"ushort", "uint16", {'u', 2}},  {"int", "int32", {'i', 4}},     {"uint", "uint32", {'u', 4}},
             {"int64", "int64", {'i', 8}},    {"uint64", "uint64", {'u', 8}}, {"float", "float32", {'f', 4}},
             {"double", "float64", {'f', 8}}, {"bool", "bool", {'u', 1}}};

const char *ply_type_name(Scalar type) {
  for (int i = 0; i < COUNT_OF(TYPES); i++)
    if (TYPES[i].type.kind == type.kind && TYPES[i].type.bytes == type.bytes)
      return TYPES[i].name;
  return NULL;
}

/* ---- Text ---- */

static bool is_space(char c) { return is_blank(c) || c == '\r' || c == '\n'; }

/* Empty at the end of the line. */
static Word next_word(Ply *ply) {
  while (ply->at < ply->end && is_space(*ply->at) && *ply->at != ply->newline)
    ply->at++;
  Word word = {ply->at, 0};
  for (; ply->at < ply->end && !is_space(*ply->at); ply->at++)
    word.length++;
  return word;
}

/* Moves to the next word, on whichever line. */
static void skip_space(Ply *ply) {
  for (; ply->at < ply->end && is_space(*ply->at); ply->at++)
    ply->line += *ply->at == ply->newline;
}

/* The first line decides, because a binary body may begin with either byte. */
static char newline_of(const char *at, const char *end) {
  while (at < end && *at != '\r' && *at != '\n')
    at++;
  while (at < end && *at == '\r')
    at++;
  return at < end && *at != '\n' ? '\r' : '\n';
}

/* ---- The header ---- */

static bool parse_format(Ply *ply) {
  const Word word = next_word(ply);
  ply->format = word_is(word, "ascii")                  ? PLY_ASCII
                : word_is(word, "binary_little_endian") ? PLY_LITTLE_ENDIAN
                : word_is(word, "binary_big_endian")    ? PLY_BIG_ENDIAN
                                                        : PLY_UNKNOWN;
  return ply->format || FAILED_AT_LINE(ply, "'%.*s' is not a PLY format", WORD(word));
}

static bool parse_element(Ply *ply) {
  const Word name = next_word(ply), count = next_word(ply);
  double rows;
  if (!word_to_number(count, '.', &rows) || !is_count(rows))
    return FAILED_AT_LINE(ply, "'%.*s' is not a possible count of '%.*s'", WORD(count), WORD(name));
  if (ply->element_count == PLY_MAX_ELEMENTS)
    return FAILED_AT_LINE(ply, "more than %d elements", PLY_MAX_ELEMENTS);
  PlyElement *element = &ply->elements[ply->element_count++];
  *element = (PlyElement){name, (int64_t)rows, 0, &ply->properties[ply->property_count]};
  if (word_is(name, "vertex") && !ply->vertices)
    ply->vertices = element;
  return true;
}

static bool parse_type(const Ply *ply, Word word, Scalar *type) {
  for (int i = 0; i < COUNT_OF(TYPES); i++)
    if (word_is(word, TYPES[i].name) || word_is(word, TYPES[i].alias)) {
      *type = TYPES[i].type;
      return true;
    }
  return FAILED_AT_LINE(ply, "'%.*s' is not a PLY type", WORD(word));
}

static bool parse_property(Ply *ply) {
  if (ply->property_count == PLY_MAX_PROPERTIES)
    return FAILED_AT_LINE(ply, "more than %d properties", PLY_MAX_PROPERTIES);
  PlyProperty *property = &ply->properties[ply->property_count++];
  Word type = next_word(ply);
  if (word_is(type, "list")) {
    if (!parse_type(ply, next_word(ply), &property->length_type))
      return false;
    type = next_word(ply);
  }
  if (!parse_type(ply, type, &property->type))
    return false;
  property->name = next_word(ply);
  if (!ply->element_count)
    return FAILED_AT_LINE(ply, "the property '%.*s' comes before any element", WORD(property->name));
  ply->elements[ply->element_count - 1].columns++;
  return true;
}

static bool parse_header_line(Ply *ply, Word keyword) {
  if (ply->line == 1 || !keyword.length || word_is(keyword, "comment") || word_is(keyword, "obj_info") ||
      word_is(keyword, "end_header"))
    return true;
  return word_is(keyword, "format")    ? parse_format(ply)
         : word_is(keyword, "element") ? parse_element(ply)
         : word_is(keyword, "property")
             ? parse_property(ply)
             : FAILED_AT_LINE(ply, "'%.*s' does not belong in a PLY header", WORD(keyword));
}

static bool parse_header(Ply *ply) {
  ply->header.start = ply->at;
  for (bool ended = false; !ended; ply->line++) {
    const char *newline = memchr(ply->at, ply->newline, ply->end - ply->at);
    const Word keyword = next_word(ply);
    if (ply->line == 1 && !word_is(keyword, "ply") && ply->at < ply->end)
      return FAILED("%s is not a PLY file: it does not begin with 'ply'", ply->name);
    if (!newline)
      return FAILED("%s is truncated: it ends inside its header; copy or save it again", ply->name);
    if (!parse_header_line(ply, keyword))
      return false;
    ended = word_is(keyword, "end_header");
    ply->at = newline + 1;
  }
  ply->header.length = ply->at - ply->header.start;
  return (ply->format || FAILED("%s has no 'format' line in its header", ply->name)) &&
         (ply->vertices || FAILED("%s has no 'element vertex' in its header", ply->name));
}

/* As if every list were empty, and every number in text one digit. */
static double least_body_bytes(const Ply *ply) {
  double bytes = ply->format == PLY_ASCII ? -1 : 0; /* the last line may lack its end */
  for (const PlyElement *element = ply->elements; element < ply->elements + ply->element_count; element++)
    for (const PlyProperty *at = element->properties; at < element->properties + element->columns; at++)
      bytes += (double)element->rows * (ply->format == PLY_ASCII ? 2
                                        : at->length_type.bytes  ? at->length_type.bytes
                                                                 : at->type.bytes);
  return bytes;
}

bool ply_open(const File *file, Ply *ply) {
  const char *text = (const char *)file->bytes;
  *ply = (Ply){.name = file->name, .at = text + file_mark_bytes(file), .end = text + file->length, .line = 1};
  ply->newline = newline_of(ply->at, ply->end);
  return parse_header(ply) &&
         (least_body_bytes(ply) <= (double)(ply->end - ply->at) ||
          FAILED("%s is truncated: its header, with %" PRId64 " vertices, needs at least %.0f bytes of data, "
                 "and it has %td; copy or save it again",
                 ply->name, ply->vertices->rows, least_body_bytes(ply), ply->end - ply->at));
}

const PlyElement *ply_element(const Ply *ply, const char *name) {
  for (int i = 0; i < ply->element_count; i++)
    if (word_is(ply->elements[i].name, name))
      return &ply->elements[i];
  return NULL;
}

bool ply_has_comment(const Ply *ply, const char *text) {
  Lines lines = {.at = ply->header.start, .end = ply->header.start + ply->header.length};
  for (Word line; take_line(&lines, &line);)
    if (word_is(take_word(&line), "comment") && word_is_in_any_case(word_trimmed(line), text))
      return true;
  return false;
}

int ply_element_column(const PlyElement *element, const char *name) {
  for (int i = 0; i < element->columns; i++)
    if (word_is(element->properties[i].name, name) && !element->properties[i].length_type.bytes)
      return i;
  return -1;
}

int ply_column(const Ply *ply, const char *name) { return ply_element_column(ply->vertices, name); }

/* ---- The body ---- */

static bool ended_early(const Ply *ply, const PlyProperty *property) {
  return FAILED("%s is truncated: it ends where a value of '%.*s' should be; copy or save it again",
                ply->name, WORD(property->name));
}

static bool read_text(Ply *ply, const PlyProperty *property, double *value) {
  const Word word = next_word(ply);
  if (word_to_number(word, '.', value))
    return true;
  *value = word_is_in_any_case(word, "true");
  if (property->type.bytes == 1 && (*value || word_is_in_any_case(word, "false")))
    return true;
  return ply->at == ply->end ? ended_early(ply, property)
         : word.length
             ? FAILED_AT_LINE(ply, "'%.*s' is '%.*s', not a number", WORD(property->name), WORD(word))
             : FAILED_AT_LINE(ply, "the row ends before '%.*s'", WORD(property->name));
}

static bool read_value(Ply *ply, const PlyProperty *property, Scalar type, double *value) {
  if (ply->format == PLY_ASCII)
    return read_text(ply, property, value);
  if (ply->end - ply->at < type.bytes)
    return ended_early(ply, property);
  *value = scalar_load(type, ply->at, ply->format == PLY_BIG_ENDIAN);
  ply->at += type.bytes;
  return true;
}

static bool skip_list(Ply *ply, const PlyProperty *property) {
  double length, item;
  bool fine = read_value(ply, property, property->length_type, &length) &&
              (is_count(length) ||
               FAILED("%s has a list '%.*s' of length %g", ply->name, WORD(property->name), length));
  for (int64_t i = 0; fine && i < (int64_t)length; i++)
    fine = read_value(ply, property, property->type, &item);
  return fine;
}

static bool read_row(Ply *ply, const PlyElement *element, double *values) {
  if (ply->format == PLY_ASCII)
    skip_space(ply);
  for (int i = 0; i < element->columns; i++) {
    const PlyProperty *property = &element->properties[i];
    if (!(property->length_type.bytes ? skip_list(ply, property)
                                      : read_value(ply, property, property->type, &values[i])))
      return false;
  }
  return ply->format != PLY_ASCII || !next_word(ply).length ||
         FAILED_AT_LINE(ply, "the row has more than the %d properties of '%.*s'", element->columns,
                        WORD(element->name));
}

bool ply_read_rows(Ply *ply,
                   void (*visit)(void *user, const PlyElement *element, int64_t row, const double *values),
                   void *user) {
  double values[PLY_MAX_PROPERTIES] = {0};
  for (const PlyElement *element = ply->elements; element < ply->elements + ply->element_count; element++)
    for (int64_t row = 0; element->columns && row < element->rows; row++) {
      if (!read_row(ply, element, values))
        return false;
      visit(user, element, row, values);
    }
  skip_space(ply);
  return ply->at == ply->end ||
         FAILED("%s is too long: %td bytes follow the data that its header describes; copy or save it again",
                ply->name, ply->end - ply->at);
}

typedef struct {
  const PlyElement *vertices;
  void (*visit)(void *user, int64_t row, const double *values);
  void *user;
} VertexVisitor;

static void visit_if_vertex(void *user, const PlyElement *element, int64_t row, const double *values) {
  const VertexVisitor *visitor = user;
  if (element == visitor->vertices)
    visitor->visit(visitor->user, row, values);
}

bool ply_read_vertices(Ply *ply, void (*visit)(void *user, int64_t row, const double *values), void *user) {
  return ply_read_rows(ply, visit_if_vertex, &(VertexVisitor){ply->vertices, visit, user});
}
