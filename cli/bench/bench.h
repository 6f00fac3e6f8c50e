/* What the parts of `jit3d bench` share. docs/performance.md says what each workload measures. */
#pragma once

#include "cli/bench/bev_scene.h"
#include "cli/jobs/splat_job.h"
#include "cli/jobs/start_up.h"
#include "reference/sites.h"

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
  SAMPLING,
  SEGMENTS,
  NEIGHBOURS,
  POOLING,
  BOX_IOU,
  BOX_NMS,
  POINTS_IN_BOXES,
  IMAGE_LOSS,
  SCENE_STEP,
  RENDER,
  FAST_RENDER,
  RENDER_AND_BACKWARD
} Measure;

typedef struct {
  const char *file, *name, *generated_name; /* without a file it is always generated */
  int64_t size;
  int32_t shape[3]; /* of the file's grid */
} Data;

typedef enum { SCATTERED, FUSION_RIG, DET_RIG, ONE_CELL } BevGeometry;

typedef struct {
  BevGeometry geometry;
  BevForm form;
  bool backward, with_map, channels_first, deterministic, half;
} BevWork;

typedef struct {
  const char *reduce; /* mean or max, or NULL for the map */
  bool backward;
} SegmentWork;

typedef enum { BALLS, GROUPING, NEAREST, THREE_NEAREST, INTERPOLATION, VOXEL_WINDOWS } NeighbourTask;

typedef struct {
  NeighbourTask task;
  int key_points; /* at even steps through the cloud */
  bool backward, is_index_ready;
} NeighbourWork;

typedef enum { AS_TRAINED, SPECKS, NEEDLES, SOME_HUGE } GaussianSizes;

/* A change to a view or its scene. Zero leaves each as it is. */
typedef struct {
  const char *name;
  float zoom, retreat; /* times the focal lengths, and times the distance from the origin */
  int width;
  GaussianSizes sizes;
} SplatSweep;

typedef struct {
  const Data *data;
  const char *view;
  SplatSweep sweep;
  SegmentWork segments;
  Measure measure;
  j3d_dtype dtype;
  int channels, clouds, points, samples, copies, boxes;
  NeighbourWork neighbours;
  BevWork bev;
  bool tf32, depthwise, shuffled;
} Workload;

enum { START_UPS = 3 };

typedef struct BevBench BevBench;
typedef struct SplatBench SplatBench;

typedef struct {
  Session *session;
  const char *folder, *variant;
  const Workload *workload;
  char name[128];
  StartUp start_ups[START_UPS]; /* two workloads share these */
  bool has_start_ups;
  BevBench *bev; /* these two hold the scene that is loaded, or are NULL */
  SplatBench *splat;
  int failures;
} Bench;

typedef struct {
  double microseconds;
  j3d_choice choice;      /* either part may be NULL */
  int64_t outputs, bytes; /* rows, and scratch memory; 0 if they say nothing */
  bool is_wrong;
} Measurement;

void bench_print(const Bench *bench, const Measurement *result);
/* The same in two halves, with room for more fields between. */
void bench_open_line(const Bench *bench, const Measurement *result);
void bench_close_line(const Bench *bench);

/* Looks in the --data folder. `path` holds PATH_MAX. */
bool bench_find_file(const Bench *bench, const char *file, char *path);

/* A file holds no grid, so the workload gives it. */
bool bench_load_sites(const Bench *bench, const char *path, Sites *sites);

typedef struct {
  j3d_status (*call)(void *state);
  void *state;
  j3d_stream stream;
} Work;

enum { MAX_ROUNDS = 101 };

/* The median wall time of one call, over rounds of `calls`. The device is idle at the start of each. */
bool bench_wall_time(Session *session, Work work, int rounds, int calls, bool until_done,
                     double *microseconds);

/* Each checks its output, times it and prints. A NULL `path` stands for generated data. */
bool bench_start_up(Bench *bench, const char *path);
bool bench_conv(const Bench *bench, const char *path);
bool bench_backbone(const Bench *bench, const char *path);
bool bench_fps(const Bench *bench, const char *path);
bool bench_boxes(const Bench *bench, const char *path);

void bench_boxes_name(const Bench *bench, char *name, size_t capacity);

void bench_segments_name(const Bench *bench, char *name, size_t capacity);
bool bench_segments(const Bench *bench, const char *path);

void bench_neighbours_name(const Bench *bench, char *name, size_t capacity);
bool bench_neighbours(const Bench *bench, const char *path);

void bench_image_loss_name(const Bench *bench, char *name, size_t capacity);
bool bench_image_loss(const Bench *bench);

void bench_train_name(const Bench *bench, char *name, size_t capacity);
bool bench_train(const Bench *bench, const char *path);

/* Gives the case at the size that this device runs it at. */
j3d_case bench_name_case(Bench *bench, const j3d_case *declared);
bool bench_case(const Bench *bench, const j3d_case *each);

/* The workloads of BEV pooling and of the rasterizer are prepared once, and then run for each variant. */
void bench_bev_name(const Bench *bench, char *name, size_t capacity);
bool bench_bev_is_too_large(const Bench *bench);
bool bench_bev_prepare(Bench *bench, const char *path);
bool bench_bev(const Bench *bench);
void bench_bev_close(Bench *bench);

int64_t bench_generated_gaussians(const Bench *bench);
/* A workload's scene and view, which are generated if `path` is NULL. Free the scene even after a failure. */
bool bench_read_scene(const Bench *bench, const char *path, Scene *scene, View *view);
void bench_splat_name_scene(const Bench *bench, char *name, size_t capacity);
bool bench_splat_prepare(Bench *bench, const char *path);
bool bench_splat(const Bench *bench);
void bench_splat_close(Bench *bench);
