/* What the parts of `jit3d bench` share. docs/performance.md says what each workload measures. */
#pragma once

#include "cli/start_up.h"

typedef enum {
  FIRST_CALL,
  WARM_START,
  DISPATCH,
  FORWARD,
  FORWARD_AND_BACKWARD,
  MAP,
  STRIDED,
  TRAINING_STEP,
  BACKBONE,
  BACKBONE_WITHOUT_GRAPH,
  SAMPLING
} Measure;

typedef struct {
  const char *file, *name, *generated_name; /* without a file it is always generated */
  int64_t size;
  int32_t shape[3]; /* of the file's grid */
} Data;

typedef struct {
  const Data *data;
  Measure measure;
  j3d_dtype dtype;
  bool tf32;
  int channels, clouds, points, samples;
} Workload;

enum { START_UPS = 3 };

typedef struct {
  Session *session;
  const char *folder, *variant;
  const Workload *workload;
  char name[128], path[PATH_MAX];
  StartUp start_ups[START_UPS]; /* two workloads share these */
  bool has_start_ups;
} Bench;

typedef struct {
  double microseconds;
  j3d_choice choice;      /* either part may be NULL */
  int64_t outputs, bytes; /* rows, and maps plus workspace; 0 if they say nothing */
} Measurement;

void bench_print(const Bench *bench, const Measurement *result);

/* Each checks its output, times it and prints. A NULL `path` stands for generated data. */
bool bench_start_up(Bench *bench, const char *path);
bool bench_conv(const Bench *bench, const char *path);
bool bench_backbone(const Bench *bench, const char *path);
bool bench_fps(const Bench *bench, const char *path);
