/* An application's own kernel, which jit3d generates, caches and tunes: the length of each row of a matrix.
 * Without a GPU, run it with JIT3D_BACKEND=host. Built with -shared -fPIC, this file is also a plugin:
 *
 *   JIT3D_RECORD=used.yaml ./own_kernel
 *   JIT3D_PLUGINS=./own_kernel.so jit3d tune used.yaml */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <jit3d/jit3d.h>

#define TRY(call)                                                                                            \
  do {                                                                                                       \
    const j3d_status tried = (call);                                                                         \
    if (tried != J3D_OK)                                                                                     \
      return tried;                                                                                          \
  } while (0)

/* ---- What the generator reads. A larger application would keep these in files. ---- */

/* One definition, as C and as text. */
#define SHARE(name, ...)                                                                                     \
  __VA_ARGS__;                                                                                               \
  static const char name[] = #__VA_ARGS__ ";"

SHARE(
    ARGUMENTS, typedef struct {
      const float *matrix;
      float *lengths;
      long long rows;
    } NormArgs);

static const char TEMPLATE[] =
    "J3D_RANGE(COLUMNS, 1, 1, 4096);\n"
    "J3D_CHOICE(THREADS, 128, 256);\n"
    "J3D_CHOICE(WAVE_A_ROW, 0, 1);\n"
    "J3D_CONST(LANES, WAVE_A_ROW ? WAVE : 1);\n"
    "J3D_CONST(ROWS_A_BLOCK, THREADS / LANES);\n"
    "#include \"arguments.h\"\n"
    "\n"
    "J3D_KERNEL(measure, NormArgs, THREADS, 0) {\n"
    "  const i64 row = i64(block_index()) * ROWS_A_BLOCK + thread_index() / LANES;\n"
    "  const int lane = thread_index() % LANES;\n"
    "  if (row >= args.rows)\n"
    "    return;\n"
    "  const float *values = args.matrix + row * COLUMNS;\n"
    "  float sum = 0;\n"
    "  for (int i = lane; i < COLUMNS; i += LANES)\n"
    "    sum += values[i] * values[i];\n"
    "  if constexpr (WAVE_A_ROW)\n"
    "    sum = wave_sum(sum);\n"
    "  if (lane == 0)\n"
    "    args.lengths[row] = square_root(sum);\n"
    "}\n";

static const char SPACE[] =
    "fields:\n"
    "  columns: {range: [1, 4096], parameter: COLUMNS}\n"
    "variants:\n"
    "  rows: {template: row_norm/rows, space: {THREADS: [128, 256], WAVE_A_ROW: [0, 1]}}\n"
    "defaults:\n"
    "  - {use: rows THREADS=128 WAVE_A_ROW=1, when: columns >= 32}\n"
    "  - {use: rows THREADS=128 WAVE_A_ROW=0}\n"
    "shortlist:\n"
    "  - {use: rows THREADS=128 WAVE_A_ROW=1, when: columns >= 8}\n";

/* ---- Launching, for the application and the tuner alike ---- */

static j3d_status launch(const j3d_variant *variant, const NormArgs *args, j3d_stream stream) {
  int64_t rows_a_block;
  TRY(j3d_variant_constant(variant, "ROWS_A_BLOCK", &rows_a_block));
  const j3d_launch measure = {.size = sizeof measure,
                              .kernel = "measure",
                              .blocks = (args->rows + rows_a_block - 1) / rows_a_block,
                              .args = args,
                              .args_bytes = sizeof *args};
  return j3d_variant_launch(variant, &measure, stream);
}

static j3d_status upload(j3d_context *context, const float *matrix, long long rows, long columns,
                         j3d_stream stream, NormArgs *args) {
  const size_t bytes = sizeof(float) * rows * columns;
  args->rows = rows;
  TRY(j3d_malloc(context, sizeof(float) * rows, (void **)&args->lengths));
  TRY(j3d_malloc(context, bytes, (void **)&args->matrix));
  return j3d_upload(context, (void *)args->matrix, matrix, bytes, stream);
}

static void release(j3d_context *context, const NormArgs *args) {
  j3d_free(context, (void *)args->matrix);
  j3d_free(context, args->lengths);
}

/* ---- What the tuner needs: an input, a run and a check ---- */

typedef struct {
  NormArgs args;
  long columns;
  float *matrix; /* on the host */
} Sample;

static j3d_status open_sample(j3d_sample *sample) {
  Sample *own = (Sample *)calloc(1, sizeof *own);
  sample->state = own;
  if (!own)
    return J3D_ERROR_MEMORY;
  own->columns = strtol(sample->fields[0], NULL, 10);
  const int64_t count = sample->problem_size * own->columns;
  own->matrix = (float *)calloc(count, sizeof(float));
  if (!own->matrix)
    return J3D_ERROR_MEMORY;
  for (int64_t i = 0; i < count; i++)
    own->matrix[i] = (float)(i % 101 - 50);
  TRY(upload(sample->context, own->matrix, sample->problem_size, own->columns, sample->stream, &own->args));
  sample->output = own->args.lengths;
  sample->output_bytes = sizeof(float) * sample->problem_size;
  return J3D_OK;
}

static void close_sample(j3d_sample *sample) {
  Sample *own = (Sample *)sample->state;
  if (own) {
    release(sample->context, &own->args);
    free(own->matrix);
  }
  free(own);
}

static j3d_status run(const j3d_sample *sample, const j3d_variant *variant) {
  return launch(variant, &((const Sample *)sample->state)->args, sample->stream);
}

static j3d_status check(const j3d_sample *sample, const void *output) {
  const Sample *own = (const Sample *)sample->state;
  const float *value = own->matrix, *lengths = (const float *)output;
  for (int64_t row = 0; row < sample->problem_size; row++) {
    double sum = 0;
    for (long i = 0; i < own->columns; i++, value++)
      sum += (double)*value * *value;
    if (!(fabs(lengths[row] - sqrt(sum)) <= 1e-6 * sqrt(sum))) /* written so that a NaN fails */
      return J3D_ERROR_MISMATCH;
  }
  return J3D_OK;
}

j3d_status jit3d_plugin(void) {
  const char *const files[] = {"rows.cu", TEMPLATE, "arguments.h", ARGUMENTS, NULL};
  const j3d_operation_desc desc = {.size = sizeof desc,
                                   .name = "row_norm",
                                   .space = SPACE,
                                   .files = files,
                                   .typical_size = 4096,
                                   .largest_size = 1 << 16,
                                   .open_sample = open_sample,
                                   .close_sample = close_sample,
                                   .run = run,
                                   .check = check};
  return j3d_operation_register(&desc);
}

/* ---- The application ---- */

static void require(j3d_status status) {
  if (status != J3D_OK) {
    fprintf(stderr, "%s\n", j3d_last_error());
    exit(1);
  }
}

int main(void) {
  enum { ROWS = 3 };
  const float matrix[ROWS * 2] = {3, 4, 5, 12, 7, 24};
  float lengths[ROWS];

  /* Once: this compiles, or finds the kernel in the cache. */
  j3d_context *context;
  j3d_operation_plan *plan;
  const j3d_operation_plan_desc desc = {
      .size = sizeof desc, .operation = "row_norm", .parameters = "columns=2", .sizes = {.max = 4096}};
  NormArgs args;
  require(jit3d_plugin());
  require(j3d_context_open(NULL, &context));
  require(j3d_operation_plan_create(context, &desc, &plan));
  require(upload(context, matrix, ROWS, 2, NULL, &args));

  /* Each frame: these only queue work. */
  const j3d_variant *variant;
  require(j3d_operation_plan_pick(plan, ROWS, &variant));
  require(launch(variant, &args, NULL));

  j3d_choice choice;
  require(j3d_download(context, lengths, args.lengths, sizeof lengths, NULL));
  require(j3d_operation_plan_choice(plan, ROWS, &choice));
  printf("row_norm ran as %s (%s): %g %g %g\n", choice.variant, choice.origin, lengths[0], lengths[1],
         lengths[2]);

  release(context, &args);
  j3d_operation_plan_destroy(plan);
  j3d_context_close(context);
  return 0;
}
