#include "autotune/winner_file.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "autotune/winners.h"

enum { FORMAT_VERSION = 1, MILLION = 1000000, TIME_BYTES = 64 };

static const int64_t YEAR_9999 = 253370764800; /* in seconds since 1970 */

static void format_time(int64_t microseconds, char text[TIME_BYTES]) {
  const time_t seconds = microseconds / MILLION;
  struct tm parts = {0};
  gmtime_r(&seconds, &parts);
  const size_t length = strftime(text, TIME_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
  format_into(text + length, TIME_BYTES - length, ".%06dZ", (int)(microseconds % MILLION));
}

/* ---- Reading ---- */

static bool is_control(const unsigned char *utf8) {
  return utf8[0] < ' ' || utf8[0] == 0x7f || (utf8[0] == 0xc2 && utf8[1] < 0xa0);
}

/* Without control characters, a text can break neither the log's lines nor a terminal. */
static j3d_status read_text(Node node, char *text, size_t capacity) {
  const char *value;
  TRY(node_string(node, &value));
  for (const char *at = value; *at; at++)
    if (is_control((const unsigned char *)at))
      return NODE_FAIL(node, "a tab, line break or other control character follows '%.*s'", (int)(at - value),
                       value);
  if (!format_into(text, capacity, "%s", value))
    return NODE_FAIL(node, "'%.40s...' is longer than %zu bytes", value, capacity - 1);
  return J3D_OK;
}

#define READ_TEXT(node, array) read_text(node, array, sizeof(array))

static j3d_status read_word(Node node, char word[WORD_BYTES]) {
  TRY(read_text(node, word, WORD_BYTES));
  return is_word(word) ? J3D_OK : NODE_FAIL(node, "'%s' is not a word", word);
}

static j3d_status read_lower_case_word(Node node, char word[WORD_BYTES]) {
  TRY(read_word(node, word));
  for (char *at = word; *at; at++)
    *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
  return J3D_OK;
}

static j3d_status check_pairs(Node node, const char *pairs) {
  Params params;
  params.count = 0;
  return params_add(&params, "%s", pairs) == J3D_OK ? J3D_OK : NODE_BLAME(node);
}

static j3d_status read_variant(Node node, Winner *winner) {
  static const char NAME[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  TRY(READ_TEXT(node, winner->variant));
  const char *pairs = winner->variant + strspn(winner->variant, NAME);
  if (pairs == winner->variant || (*pairs && *pairs != ' '))
    return NODE_FAIL(node, "'%s' is not a name followed by NAME=VALUE pairs", winner->variant);
  return check_pairs(node, pairs);
}

static j3d_status read_flag(Node node, int64_t *flag) {
  char word[WORD_BYTES];
  TRY(READ_TEXT(node, word));
  *flag = strcasecmp(word, "true") == 0;
  return *flag || strcasecmp(word, "false") == 0 ? J3D_OK
                                                 : NODE_FAIL(node, "'%s' is neither true nor false", word);
}

/* Takes a space for the T and an offset for the Z too, as other programs write a YAML timestamp back. */
static bool parse_time(const char *text, int64_t *microseconds) {
  struct tm parts = {0};
  const char *at = strptime(text, "%Y-%m-%d", &parts);
  at = at && (*at == 'T' || *at == ' ') ? strptime(at + 1, "%H:%M:%S", &parts) : NULL;
  if (!at)
    return false;
  const int day = parts.tm_mday;
  *microseconds = (int64_t)timegm(&parts) * MILLION;
  if (*at == '.')
    for (int64_t place = MILLION / 10; *++at >= '0' && *at <= '9'; place /= 10)
      *microseconds += place * (*at - '0');
  struct tm zone = {0};
  at = strptime(at, "%z", &zone);
  *microseconds -= zone.tm_gmtoff * MILLION;
  return at && !*at && parts.tm_mday == day && *microseconds >= 0 && *microseconds < YEAR_9999 * MILLION;
}

static j3d_status read_time(Node node, int64_t *microseconds) {
  char text[TIME_BYTES];
  TRY(READ_TEXT(node, text));
  return parse_time(text, microseconds)
             ? J3D_OK
             : NODE_FAIL(node, "'%s' is not a time with its zone, such as 2026-01-31T12:00:00Z", text);
}

static j3d_status read_fingerprint(Node node, Digest *digest) {
  TRY(READ_TEXT(node, digest->hex));
  if (strspn(digest->hex, "0123456789abcdef") != sizeof digest->hex - 1)
    return NODE_FAIL(node, "'%s' is not 32 hexadecimal digits in lower case", digest->hex);
  return J3D_OK;
}

static j3d_status read_optional_keys(Node entry, Winner *winner) {
  const Node run = node_get(entry, "run_ns"), prepare = node_get(entry, "prepare_ns"),
             provisional = node_get(entry, "provisional"), measured = node_get(entry, "measured"),
             fingerprint = node_get(entry, "fingerprint"), provenance = node_get(entry, "provenance");
  TRY(run.yaml ? node_integer(run, 0, INT64_MAX, &winner->run_ns) : J3D_OK);
  TRY(prepare.yaml ? node_integer(prepare, 0, INT64_MAX, &winner->prepare_ns) : J3D_OK);
  TRY(provisional.yaml ? read_flag(provisional, &winner->provisional) : J3D_OK);
  TRY(measured.yaml ? read_time(measured, &winner->created_us) : J3D_OK);
  TRY(fingerprint.yaml ? read_fingerprint(fingerprint, &winner->fingerprint) : J3D_OK);
  return provenance.yaml ? READ_TEXT(provenance, winner->provenance) : J3D_OK;
}

static j3d_status read_winner(Node entry, Winner *winner) {
  int64_t size;
  TRY(node_check_mapping(entry,
                         "operation, problem, size, variant, run_ns, prepare_ns, provisional, measured, "
                         "fingerprint, provenance"));
  TRY(read_word(node_get(entry, "operation"), winner->operation));
  TRY(READ_TEXT(node_get(entry, "problem"), winner->problem));
  TRY(check_pairs(node_get(entry, "problem"), winner->problem));
  TRY(node_integer(node_get(entry, "size"), 1, INT64_MAX, &size));
  winner->bucket = size_bucket(size);
  TRY(read_variant(node_get(entry, "variant"), winner));
  return read_optional_keys(entry, winner);
}

static j3d_status read_device(Node device, WinnerVisitor visit, void *state) {
  const Node name = node_get(device, "device"), entries = node_get(device, "winners");
  Winner shared = {0};
  TRY(node_check_mapping(device, "device, backend, target, winners"));
  TRY(READ_TEXT(name, shared.device));
  if (!*shared.device)
    return NODE_FAIL(name, "the name is empty");
  TRY(read_lower_case_word(node_get(device, "backend"), shared.backend));
  TRY(read_lower_case_word(node_get(device, "target"), shared.target));
  TRY(node_check_list(entries));
  for (int i = 0; i < node_count(entries); i++) {
    Winner winner = shared;
    TRY(read_winner(node_at(entries, i), &winner));
    TRY(visit(state, &winner, node_at(entries, i)));
  }
  return J3D_OK;
}

j3d_status winner_file_read(Node root, WinnerVisitor visit, void *state) {
  const Node format = node_get(root, "format"), devices = node_get(root, "devices");
  int64_t version = 1;
  TRY(format.yaml ? node_integer(format, 1, INT32_MAX, &version) : J3D_OK);
  if (version > FORMAT_VERSION)
    return NODE_FAIL(format, "%" PRId64 " is newer than this jit3d's %d; upgrade it", version,
                     FORMAT_VERSION);
  TRY(node_check_mapping(root, "format, devices"));
  TRY(node_check_list(devices));
  for (int i = 0; i < node_count(devices); i++)
    TRY(read_device(node_at(devices, i), visit, state));
  return J3D_OK;
}

j3d_status winner_complete_problem(Winner *winner, const Operation *operation, Node entry) {
  Params given = {0};
  Problem problem;
  if (params_add(&given, "%s", winner->problem) != J3D_OK ||
      problem_make(operation, &given, &problem) != J3D_OK)
    return NODE_BLAME(node_get(entry, "problem"));
  FORMAT(winner->problem, "%s", problem.text);
  return J3D_OK;
}

/* ---- Writing ---- */

/* In double quotes, which keep any reader from taking it for a number or for structure. */
static void write_quoted(Text *yaml, const char *lead, const char *text) {
  text_printf(yaml, "%s\"", lead);
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    const int extra = *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : *at >= 0xc0;
    uint32_t point = *at++ & (extra ? 0x3f >> extra : 0xff);
    for (int i = 0; i < extra && *at; i++)
      point = point << 6 | (*at++ & 0x3f);
    if (point < ' ' || point > '~')
      text_printf(yaml, point > 0xffff ? "\\U%08" PRIx32 : "\\u%04" PRIx32, point);
    else
      text_printf(yaml, "%s%c", point == '"' || point == '\\' ? "\\" : "", (char)point);
  }
  text_printf(yaml, "\"\n");
}

static void write_winner(Text *yaml, const Winner *winner) {
  char measured[TIME_BYTES];
  write_quoted(yaml, "      - operation: ", winner->operation);
  write_quoted(yaml, "        problem: ", winner->problem);
  text_printf(yaml, "        size: %" PRId64 "\n", (int64_t)1 << winner->bucket);
  write_quoted(yaml, "        variant: ", winner->variant);
  text_printf(yaml, "        run_ns: %" PRId64 "\n", winner->run_ns);
  text_printf(yaml, "        prepare_ns: %" PRId64 "\n", winner->prepare_ns);
  text_printf(yaml, "        provisional: %s\n", winner->provisional ? "true" : "false");
  format_time(winner->created_us, measured);
  if (winner->created_us)
    text_printf(yaml, "        measured: %s\n", measured);
  if (*winner->fingerprint.hex)
    write_quoted(yaml, "        fingerprint: ", winner->fingerprint.hex);
  if (*winner->provenance)
    write_quoted(yaml, "        provenance: ", winner->provenance);
}

static bool share_device(const Winner *a, const Winner *b) {
  return same(a->device, b->device) && same(a->backend, b->backend) && same(a->target, b->target);
}

j3d_status winner_file_write(const Winners *winners, Text *yaml) {
  text_printf(
      yaml, "# Winners of jit3d's tuner, for `jit3d cache merge` or as winners.yaml in JIT3D_CONFIG_DIR.\n");
  text_printf(yaml, "format: %d\ndevices:%s\n", FORMAT_VERSION, winners->count ? "" : " []");
  for (int i = 0; i < winners->count; i++) {
    const Winner *winner = &winners->items[i];
    if (!i || !share_device(winner, winner - 1)) {
      write_quoted(yaml, "  - device: ", winner->device);
      write_quoted(yaml, "    backend: ", winner->backend);
      write_quoted(yaml, "    target: ", winner->target);
      text_printf(yaml, "    winners:\n");
    }
    write_winner(yaml, winner);
  }
  return text_status(yaml);
}
