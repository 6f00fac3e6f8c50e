/* The library's readers: manifests, configuration, templates, winners and networks. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/cache.h>
#include <jit3d/net.h>

#include "autotune/recording.h"
#include "autotune/winner_file.h"
#include "base/digest.h"
#include "base/expression.h"
#include "ops/core/binding.h"
#include "ops/core/header.h"
#include "ops/core/registry.h"
#include "ops/subject.h"
#include "runtime/cache/log.h"
#include "runtime/cache/record.h"
#include "tests/fuzz/fuzz.h"
#include "train/checkpoint.h"

static bool is_taken(j3d_status status) {
  if (status == J3D_OK)
    fuzz_accepted();
  else
    EXPECT(*j3d_last_error());
  set_message("%s", "");
  return status == J3D_OK;
}

static const char *in_file(const unsigned char *bytes, size_t length) {
  static const char PATH[] = "input";
  remove(PATH); /* some file systems flush a file that is cut short and written again */
  FILE *file = fopen(PATH, "wb");
  EXPECT(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
  return PATH;
}

/* Takes the place of an embedded file until the next call. An empty prelude is quicker to read. */
static void embed_as(const char *path, const unsigned char *bytes, size_t length) {
  static EmbeddedFile files[3] = {{"templates/prelude/prelude.cuh", NULL, 0}};
  static ResourceSet set = {files, NULL};
  files[1] = (EmbeddedFile){path, bytes, length};
  resources_preview(&set);
}

static bool loads_as_manifest(const char *path) {
  static const char SAFE[] = "abcdefghijklmnopqrstuvwxyz0123456789_= ";
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  if (!is_taken(j3d_manifest_load(path, &manifest)))
    return false;
  EXPECT(j3d_manifest_problems(manifest, &problems, &count) == J3D_OK);
  for (size_t i = 0; i < count; i++) {
    Problem problem;
    int64_t size;
    EXPECT(strspn(problems[i].parameters, SAFE) == strlen(problems[i].parameters));
    EXPECT(problem_resolve(&problems[i], &problem, &size) == J3D_OK &&
           same(problem.text, problems[i].parameters));
  }
  j3d_manifest_destroy(manifest);
  return true;
}

/* Recording must not spoil what was a manifest. */
static void read_manifest(const unsigned char *bytes, size_t length) {
  const char *path = in_file(bytes, length);
  const bool was_manifest = loads_as_manifest(path);
  Problem problem;
  int64_t size;
  EXPECT(problem_resolve(&(j3d_problem){"fps", "", 0}, &problem, &size) == J3D_OK);
  if (recording_add(path, &problem, size) == J3D_OK && was_manifest)
    EXPECT(loads_as_manifest(path));
}

static void read_targets(const unsigned char *bytes, size_t length) {
  static const char *const NAMES[] = {"sm_90a", "sm_88", "gfx942"};
  embed_as("configs/targets.yaml", bytes, length);
  for (int i = 0; i < COUNT_OF(NAMES); i++) {
    Target target;
    if (is_taken(target_find(NAMES[i], &target)))
      EXPECT(is_word(target.backend) && (target.wave == 32 || target.wave == 64) && target.shared_bytes > 0);
  }
}

/* A few lines can describe a space that takes seconds to list. */
static bool is_small(const Space *space) {
  const Node kinds = node_get(space->root, "variants");
  for (int i = 0; i < node_count(kinds); i++) {
    const Node axes = node_get(node_at(kinds, i), "space");
    int64_t combinations = 1;
    for (int j = 0; j < node_count(axes); j++)
      combinations *= node_count(node_at(axes, j));
    if (combinations > 64)
      return false;
  }
  return true;
}

static j3d_status list_space(Space *space, VariantList *list) {
  TRY(space_add_listed(space, "defaults", 4096, list));
  TRY(space_add_listed(space, "shortlist", 4096, list));
  return is_small(space) ? space_add_all(space, 4096, list) : J3D_OK;
}

static void read_space(const unsigned char *bytes, size_t length) {
  Problem problem;
  Space space = {0};
  VariantList list = {0};
  int64_t size;
  EXPECT(problem_resolve(&(j3d_problem){"fps", "", 0}, &problem, &size) == J3D_OK); /* reads the real one */
  embed_as("configs/ops/fps.yaml", bytes, length);
  const j3d_status status = space_open(&space, &problem);
  is_taken(status == J3D_OK ? list_space(&space, &list) : status);
  variants_free(&list);
  space_close(&space);
}

static j3d_status ignore_text(void *user, const char *text) {
  (void)user, (void)text;
  return J3D_OK;
}

/* Gives each input its declared rank, with extents that depend on `seed`, and works out all the shapes. */
static j3d_status infer_shapes(const Operator *op, size_t seed) {
  static const int64_t EXTENTS[] = {3, 3, 3, 0, 1, 64, INT32_MAX, INT64_MAX};
  j3d_value values[MAX_ARGUMENTS] = {0};
  Binding binding;
  FOR_EACH_ARGUMENT(argument, op) {
    j3d_value *value = &values[argument->index];
    if (argument->kind == SCALAR && !argument->has_default && !field_is_list(&argument->field)) {
      value->presence = J3D_GIVEN;
      value->as.integer =
          argument->field.word_count ? argument->field.words[0].code : argument->field.most.integer;
    } else if (argument->kind == TENSOR && argument->direction & IN) {
      *value = (j3d_value){J3D_GIVEN, .as.array = {.dtype = J3D_F32, .rank = argument->axis_count}};
      for (int axis = 0; axis < argument->axis_count; axis++)
        value->as.array.shape[axis] = EXTENTS[(seed >> axis) % COUNT_OF(EXTENTS)];
    }
  }
  TRY(binding_read_scalars(&binding, op, values));
  FOR_EACH_ARGUMENT(argument, op)
    if (argument->kind == TENSOR)
      TRY(binding_shape(&binding, argument, &(Shape){0}));
  return J3D_OK;
}

static void use_operators(const Declaration *declaration, size_t seed) {
  Text header = {0};
  if (declaration->operator_count)
    header_write(declaration, "", &header);
  text_free(&header);
  for (const Operator *op = declaration->operators; op < declaration->operators + declaration->operator_count;
       op++) {
    EXPECT(j3d_op_describe(op, ignore_text, NULL) == J3D_OK || *j3d_last_error());
    EXPECT(infer_shapes(op, seed) == J3D_OK || *j3d_last_error());
  }
}

/* As j3d_operation_register does it, but leaving nothing registered. */
static void read_own_space(const unsigned char *bytes, size_t length) {
  static const char TEMPLATE[] = "J3D_TYPE(Element, f32, f16);\nJ3D_CHOICE(THREADS, 128, 256);\n"
                                 "J3D_KERNEL(scale, Args, THREADS, 0) {}\n";
  const EmbeddedFile files[] = {
      {"configs/ops/mine.yaml", bytes, length},
      {"templates/mine/scale.cu", (const unsigned char *)TEMPLATE, sizeof TEMPLATE - 1},
      {"templates/prelude/prelude.cuh", NULL, 0},
      {0}};
  ResourceSet resources = {.files = files};
  Declaration *declaration = calloc(1, sizeof *declaration);
  EXPECT(declaration && FORMAT(declaration->name, "mine"));
  resources_preview(&resources);
  j3d_status status = resource_read_embedded(files[0].path, &declaration->document.source);
  if (status == J3D_OK)
    status = declaration_read(declaration);
  if (status == J3D_OK)
    use_operators(declaration, length);
  is_taken(status == J3D_OK ? space_check(declaration) : status);
  resources_preview(NULL);
  declaration_close(declaration);
  free(declaration);
}

static void read_expression(const unsigned char *bytes, size_t length) {
  Params scope = {0};
  Text text = {0};
  int64_t value;
  EXPECT(params_add(&scope, "size=4096 dtype=f16 MOST=9223372036854775807 LEAST=-9223372036854775808") ==
         J3D_OK);
  text_append(&text, bytes, length);
  is_taken(expression_evaluate(text_string(&text), &scope, &value));
  text_free(&text);
}

static void read_template(const unsigned char *bytes, size_t length) {
  static Target target;
  Source source;
  EXPECT(*target.name || target_find("sm_90a", &target) == J3D_OK);
  embed_as("templates/fuzzed.cu", bytes, length);
  if (!is_taken(generate(&(Request){.name = "fuzzed"}, &target, "host", &source)))
    return;
  EXPECT(source.kernel_count > 0 && source.kernel_count <= MAX_KERNELS);
  for (const KernelShape *kernel = source.kernels; kernel < source.kernels + source.kernel_count; kernel++)
    EXPECT(kernel->threads > 0 && kernel->shared_bytes >= 0 && kernel->shared_bytes <= target.shared_bytes);
  text_free(&source.text);
}

static void expect_record_round_trip(const Winner *winner) {
  Text first = {0}, second = {0};
  Winner again = {0};
  record_format(winner, &first);
  EXPECT(record_parse(text_string(&first), &again));
  record_format(&again, &second);
  EXPECT(same(text_string(&first), text_string(&second)));
  text_free(&first);
  text_free(&second);
}

/* As it is, and then with the checksum that no mutation would find. */
static void read_record(const unsigned char *bytes, size_t length) {
  Text line = {0};
  Winner winner = {0};
  text_append(&line, bytes, length);
  record_parse(text_string(&line), &winner);
  text_printf(&line, "%s", digest_of(bytes, length).hex);
  if (record_parse(text_string(&line), &winner)) {
    fuzz_accepted();
    expect_record_round_trip(&winner);
  }
  text_free(&line);
}

static void read_log(const unsigned char *bytes, size_t length) {
  const char *path = in_file(bytes, length);
  Winners winners = {0};
  int damaged;
  EXPECT(log_read(path, NULL, &winners) == J3D_OK && log_count_damaged(path, &damaged) == J3D_OK);
  for (int i = 0; i < winners.count; i++)
    expect_record_round_trip(&winners.items[i]);
  if (winners.count)
    fuzz_accepted();
  winners_free(&winners);
}

static j3d_status measure_binary(void *bytes, const j3d_binary_entry *entry) {
  *(size_t *)bytes += strlen(entry->key) + strlen(entry->kernel) + strlen(entry->compiler);
  return J3D_OK;
}

/* The header, and rows of any type. As another host's file it is only read, so no run changes the next. */
static void read_database(const unsigned char *bytes, size_t length) {
  Cache cache = {0};
  Winners winners = {0};
  Text binary = {0};
  EXPECT(rename(in_file(bytes, length), "cache@other.db") == 0 &&
         cache_locate(&cache, &(j3d_context_options){.cache = "cache", .shipped_cache = ""}) == J3D_OK);
  is_taken(cache_verify(&cache, NULL, NULL));
  EXPECT(cache_list_binaries(&cache, measure_binary, &(size_t){0}) == J3D_OK &&
         cache_find_winners(&cache, NULL, &winners) == J3D_OK);
  for (int i = 0; i < winners.count; i++)
    expect_record_round_trip(&winners.items[i]);
  if (cache_find_binary(&cache, (BinaryQuery){.key = "9aec914636b1dd1209b8422fc0d0f903"}, &binary))
    EXPECT(binary.length == 1 && !*binary.data); /* the fixture's, since no other has its checksum */
  text_free(&binary);
  winners_free(&winners);
}

/* What is merged goes into the log, so it must make a line that can be read back. */
static j3d_status keep_winner(void *winners, Winner *winner, Node entry) {
  const Operation *operation;
  if (operation_find(winner->operation, &operation) == J3D_OK)
    TRY(winner_complete_problem(winner, operation, entry));
  expect_record_round_trip(winner);
  return winners_add(winners, winner);
}

/* Reads winners, and exports them again. */
static j3d_status rewrite_winners(const void *bytes, size_t length, Text *exported) {
  Document document = {0};
  Winners winners = {0};
  Node root;
  text_append(&document.source.text, bytes, length);
  j3d_status status = document_parse(&document, KEYS_AS_TYPED, &root);
  if (status == J3D_OK)
    status = winner_file_read(root, keep_winner, &winners);
  if (status == J3D_OK)
    EXPECT(winner_file_write(&winners, exported) == J3D_OK);
  winners_free(&winners);
  document_close(&document);
  return status;
}

static void read_winners(const unsigned char *bytes, size_t length) {
  Text first = {0}, second = {0};
  if (is_taken(rewrite_winners(bytes, length, &first)))
    EXPECT(rewrite_winners(first.data, first.length, &second) == J3D_OK &&
           same(text_string(&first), text_string(&second)));
  text_free(&first);
  text_free(&second);
}

static void read_network(const unsigned char *bytes, size_t length) {
  j3d_net *net;
  const j3d_problem *problems;
  size_t count;
  if (!is_taken(j3d_net_load_memory(NULL, bytes, length, &net)))
    return;
  EXPECT(j3d_net_problems(net, &problems, &count) == J3D_OK);
  for (size_t i = 0; i < count; i++)
    EXPECT(problem_resolve(&problems[i], &(Problem){0}, &(int64_t){0}) == J3D_OK);
  j3d_net_destroy(net);
}

/* A description alone, in a file with two weights, since few mutations of a whole file keep its lengths. */
static void read_network_nodes(const unsigned char *bytes, size_t length) {
  static const char WEIGHTS[80] = {0};
  json_t *header = json_pack("{s:{s:s%}, s:{s:s, s:[iiiii], s:[ii]}, s:{s:s, s:[ii], s:[ii]}}",
                             "__metadata__", "jit3d.network", length ? (const char *)bytes : "", length, "w",
                             "dtype", "F16", "shape", 4, 1, 1, 2, 4, "data_offsets", 0, 64, "b", "dtype",
                             "F32", "shape", 1, 4, "data_offsets", 64, 80);
  char *text = header ? json_dumps(header, 0) : NULL;
  Text file = {0};
  if (text) {
    text_append(&file, &(uint64_t){strlen(text)}, sizeof(uint64_t));
    text_printf(&file, "%s", text);
    text_append(&file, WEIGHTS, sizeof WEIGHTS);
    read_network((const unsigned char *)file.data, file.length);
  }
  text_free(&file);
  free(text);
  json_decref(header);
}

/* With the checksum that no mutation would find. */
static void read_checkpoint(const unsigned char *bytes, size_t length) {
  const uint64_t checksum = hash_bytes(0, bytes, length);
  char *whole = malloc(length + sizeof checksum);
  memcpy(mempcpy(whole, bytes, length), &checksum, sizeof checksum);
  CheckpointHeader header;
  if (is_taken(checkpoint_read_header(whole, length + sizeof checksum, &header)))
    EXPECT(header.step <= header.steps && sizeof(float) * (header.step + 44 * header.count) < length);
  free(whole);
}

const FuzzTarget LIBRARY_TARGETS[] = {{"network", read_network},   {"network_nodes", read_network_nodes},
                                      {"manifest", read_manifest}, {"targets", read_targets},
                                      {"space", read_space},       {"expression", read_expression},
                                      {"template", read_template}, {"record", read_record},
                                      {"winners", read_winners},   {"own_space", read_own_space},
                                      {"log", read_log},           {"checkpoint", read_checkpoint},
                                      {"database", read_database}, {0}};
