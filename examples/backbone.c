/* A LiDAR detector's front end, from points to the features of a twelve-layer fp16 sparse backbone. It is
 * captured once as a graph, and replayed on frames of any size: every count stays on the device.
 *
 *     backbone [FRAME.bin]...
 *
 * A frame is a KITTI scan: x, y, z and intensity as f32. With none given, it makes some up.
 * Without a GPU, run it with JIT3D_BACKEND=host. configs/manifests/backbone.yaml lists its kernels. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/jit3d.h>

enum { POINT_CHANNELS = 4, LAYER_COUNT = 12, TYPICAL_ROWS = 20000 };

static const j3d_voxelize_desc VOXELS = {.size = sizeof VOXELS,
                                         .dims = 3,
                                         .voxel_size = {0.05f, 0.05f, 0.1f},
                                         .range_min = {0, -40, -3},
                                         .range_max = {70.4f, 40, 1},
                                         .max_points = 5,
                                         .dtype = J3D_F16};
/* z, y, x. The spare plane in z lets the strided layers end on two. */
static const int32_t GRID[J3D_MAX_DIMS] = {41, 1600, 1408};

#define WINDOW(...) (&(const j3d_map_desc){.size = sizeof(j3d_map_desc), .dims = 3, __VA_ARGS__})
#define SUBMANIFOLD WINDOW(.kernel = {3, 3, 3})
#define HALVING(...) WINDOW(.kind = J3D_REGULAR, .kernel = {3, 3, 3}, .stride = {2, 2, 2}, __VA_ARGS__)

static const struct {
  int channels;
  const j3d_map_desc *window; /* NULL shares the map of the layer before */
} LAYERS[LAYER_COUNT] = {
    {16, SUBMANIFOLD},
    {16, NULL},
    {32, HALVING(.padding = {1, 1, 1})},
    {32, SUBMANIFOLD},
    {32, NULL},
    {64, HALVING(.padding = {1, 1, 1})},
    {64, SUBMANIFOLD},
    {64, NULL},
    {64, HALVING(.padding = {0, 1, 1})},
    {64, SUBMANIFOLD},
    {64, NULL},
    {128, WINDOW(.kind = J3D_REGULAR, .kernel = {3, 1, 1}, .stride = {2, 1, 1})},
};

/* ---- Helpers ---- */

static j3d_context *context;
static j3d_stream stream;
static void *device_buffers[128];
static int device_buffer_count;

static void require(bool condition, const char *subject, const char *complaint) {
  if (!condition) {
    fprintf(stderr, "%s: %s\n", subject, complaint);
    exit(1);
  }
}

static void check(j3d_status status) { require(status == J3D_OK, "jit3d", j3d_last_error()); }

static void *host_memory(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  require(memory, "backbone", "out of memory");
  return memory;
}

static void *device_memory(size_t bytes) {
  check(j3d_malloc(context, bytes, &device_buffers[device_buffer_count]));
  return device_buffers[device_buffer_count++];
}

static j3d_tensor new_tensor(j3d_dtype dtype, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = device_memory(rows * cols * j3d_dtype_bytes(dtype)),
                      .dtype = dtype,
                      .rows = rows,
                      .cols = cols};
}

static int32_t download_count(const int32_t *on_device) {
  int32_t count;
  check(j3d_download(context, &count, on_device, sizeof count, stream));
  return count;
}

static uint16_t random_bits(void) {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return state >> 16;
}

/* Either sign, and from 2^exponent to twice that. C11 has no f16 type, so this sets the bits. */
static j3d_tensor random_parameters(int64_t rows, int64_t cols, int exponent) {
  enum { SIGN_AND_FRACTION = 0x83ff, FRACTION_BITS = 10, EXPONENT_BIAS = 15 };
  const j3d_tensor tensor = new_tensor(J3D_F16, rows, cols);
  uint16_t *values = host_memory(rows * cols * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++)
    values[i] = (random_bits() & SIGN_AND_FRACTION) | (exponent + EXPONENT_BIAS) << FRACTION_BITS;
  check(j3d_upload(context, tensor.data, values, rows * cols * sizeof *values, stream));
  free(values);
  return tensor;
}

/* FNV-1a of the first rows. */
static uint32_t checksum(const j3d_tensor *tensor, int64_t rows) {
  const size_t count = rows * tensor->cols * j3d_dtype_bytes(tensor->dtype);
  uint8_t *bytes = host_memory(count);
  check(j3d_download(context, bytes, tensor->data, count, stream));
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < count; i++)
    hash = (hash ^ bytes[i]) * 16777619u;
  free(bytes);
  return hash;
}

/* ---- The network ---- */

typedef struct {
  j3d_tensor coords, features;
  int32_t shape[J3D_MAX_DIMS];
} SparseTensor;

typedef struct {
  j3d_map_plan *map_plan; /* NULL if it shares a map */
  j3d_map_args map_args;
  j3d_map map;
  int32_t kernel[J3D_MAX_DIMS];
  j3d_conv_plan *plan;
  j3d_conv_args args;
} Layer;

typedef struct {
  int32_t *point_count; /* on the device */
  j3d_voxelize_plan *voxelizer;
  j3d_voxelize_args voxels;
  Layer layers[LAYER_COUNT];
  SparseTensor output;
  j3d_graph graph;
} Network;

/* Each plan_ function leaves its result in `network->output`, for the next one to read. */
static void plan_voxelizer(Network *network, int64_t most_points) {
  j3d_voxelize_args *args = &network->voxels;
  *args = (j3d_voxelize_args){.size = sizeof *args,
                              .points = new_tensor(J3D_F32, most_points, POINT_CHANNELS),
                              .max_voxels = most_points,
                              .coords = new_tensor(J3D_I32, most_points, 1 + VOXELS.dims),
                              .means = new_tensor(J3D_F16, most_points, POINT_CHANNELS),
                              .voxel_count = device_memory(sizeof(int32_t))};
  args->points.device_rows = network->point_count = device_memory(sizeof(int32_t));
  args->coords.device_rows = args->voxel_count;
  check(j3d_voxelize_plan_create(context, &VOXELS, &network->voxelizer));
  check(j3d_voxelize_workspace_bytes(network->voxelizer, most_points, &args->workspace_bytes));
  args->workspace = device_memory(args->workspace_bytes);

  network->output = (SparseTensor){.coords = args->coords, .features = args->means};
  memcpy(network->output.shape, GRID, sizeof GRID);
}

static void plan_map(Network *network, Layer *layer, const j3d_map_desc *window, int64_t most_rows) {
  SparseTensor *sites = &network->output;
  j3d_map_args *args = &layer->map_args;
  *args = (j3d_map_args){.size = sizeof *args, .coords = sites->coords, .batch = 1};
  memcpy(args->shape, sites->shape, sizeof args->shape);
  memcpy(layer->kernel, window->kernel, sizeof layer->kernel);
  check(j3d_map_plan_create(context, window, &layer->map_plan));
  check(j3d_map_bytes(layer->map_plan, sites->coords.rows, most_rows, &args->buffer_bytes));
  args->buffer = device_memory(args->buffer_bytes);

  if (window->kind == J3D_REGULAR) {
    sites->coords = args->out_coords = new_tensor(J3D_I32, most_rows, 1 + window->dims);
    sites->coords.device_rows = args->out_rows = device_memory(sizeof(int32_t));
    check(j3d_map_output_shape(layer->map_plan, args->shape, sites->shape));
  }
}

static void plan_convolution(Network *network, Layer *layer, Layer *map_owner, int channels) {
  const int32_t *kernel = map_owner->kernel;
  const j3d_tensor input = network->output.features;
  const j3d_conv_desc desc = {.size = sizeof desc,
                              .dtype = J3D_F16,
                              .in_channels = (int32_t)input.cols,
                              .out_channels = channels,
                              .dims = 3,
                              .kernel = {kernel[0], kernel[1], kernel[2]},
                              .sites = {.min = TYPICAL_ROWS, .max = TYPICAL_ROWS, .expected = TYPICAL_ROWS},
                              .unsorted = true}; /* no map serves enough layers to repay a sort */
  check(j3d_conv_plan_create(context, &desc, &layer->plan));

  network->output.features = new_tensor(J3D_F16, network->output.coords.rows, channels);
  layer->args = (j3d_conv_args){.size = sizeof layer->args,
                                .map = &map_owner->map,
                                .input = input,
                                .output = network->output.features,
                                .activation = J3D_RELU};
  layer->args.weight = random_parameters(channels, input.cols * kernel[0] * kernel[1] * kernel[2], -3);
  /* A BatchNorm folds into these: scale = gamma / sqrt(variance + epsilon), bias = beta - scale * mean. */
  layer->args.scale = random_parameters(1, channels, -2);
  layer->args.bias = random_parameters(1, channels, -4);
}

/* Compiles the kernels, or finds them in the cache, and allocates all that any frame will use. */
static void plan_network(Network *network, int64_t most_points) {
  /* Enough for scans of surfaces. Scattered points can reach 8 sites each, and overflow this. */
  const int64_t most_rows = 2 * most_points;
  plan_voxelizer(network, most_points);
  for (int i = 0, map_owner = 0; i < LAYER_COUNT; i++) {
    if (LAYERS[i].window) {
      plan_map(network, &network->layers[i], LAYERS[i].window, most_rows);
      map_owner = i;
    }
    plan_convolution(network, &network->layers[i], &network->layers[map_owner], LAYERS[i].channels);
  }
}

static void capture_network(Network *network) {
  check(j3d_capture_begin(context, stream));
  check(j3d_voxelize(network->voxelizer, &network->voxels, stream));
  for (Layer *layer = network->layers; layer < network->layers + LAYER_COUNT; layer++) {
    if (layer->map_plan)
      check(j3d_map_build(layer->map_plan, &layer->map_args, stream, &layer->map));
    check(j3d_conv_forward(layer->plan, &layer->args, stream));
  }
  check(j3d_capture_end(context, stream, &network->graph));
}

static void destroy_network(Network *network) {
  j3d_graph_destroy(context, network->graph);
  for (int i = 0; i < LAYER_COUNT; i++) {
    j3d_conv_plan_destroy(network->layers[i].plan);
    j3d_map_plan_destroy(network->layers[i].map_plan);
  }
  j3d_voxelize_plan_destroy(network->voxelizer);
  while (device_buffer_count)
    j3d_free(context, device_buffers[--device_buffer_count]);
}

/* ---- Frames ---- */

typedef struct {
  float x, y, z, intensity;
} Point;

typedef struct {
  const char *name;
  Point *points;
  int32_t count;
} Frame;

static Frame read_frame(const char *path) {
  enum { MOST_POINTS = 1 << 24 };
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, path, "cannot be read");
  const size_t bytes = ftell(file), count = bytes / sizeof(Point);
  require(bytes % sizeof(Point) == 0 && count <= MOST_POINTS, path, "is not a KITTI scan");
  const Frame frame = {path, host_memory(bytes), (int32_t)count};
  require(fseek(file, 0, SEEK_SET) == 0 && fread(frame.points, 1, bytes, file) == bytes, path,
          "cannot be read");
  fclose(file);
  return frame;
}

static float random_fraction(void) { return (float)random_bits() / 65536; }

/* A metre-wide strip of sloping road, with 200 points to the square metre. */
static Frame make_frame(int32_t count) {
  const Frame frame = {"generated", host_memory(count * sizeof(Point)), count};
  for (int i = 0; i < count; i++) {
    const float ahead = random_fraction() * (float)count / 200, left = random_fraction();
    frame.points[i] = (Point){10 + ahead, left, -1.7f + 0.2f * ahead, random_fraction()};
  }
  return frame;
}

static bool run_frame(const Network *network, const Frame *frame) {
  check(
      j3d_upload(context, network->voxels.points.data, frame->points, frame->count * sizeof(Point), stream));
  check(j3d_upload(context, network->point_count, &frame->count, sizeof frame->count, stream));

  j3d_event start, end;
  double microseconds;
  check(j3d_event_create(context, &start));
  check(j3d_event_create(context, &end));
  check(j3d_event_record(context, start, stream));
  check(j3d_graph_launch(context, network->graph, stream));
  check(j3d_event_record(context, end, stream));
  check(j3d_event_elapsed(context, start, end, &microseconds));
  j3d_event_destroy(context, start);
  j3d_event_destroy(context, end);

  /* An overflow spoils this frame alone. */
  if (j3d_check(context, stream) != J3D_OK) {
    fprintf(stderr, "%s: %s\n", frame->name, j3d_last_error());
    return false;
  }
  const int32_t rows = download_count(network->output.coords.device_rows);
  printf("%s: %d points, %d voxels, %d rows, checksum %08" PRIx32 ", %.0f us\n", frame->name, frame->count,
         download_count(network->voxels.voxel_count), rows, checksum(&network->output.features, rows),
         microseconds);
  return true;
}

int main(int argc, char **argv) {
  static const int32_t GENERATED_POINTS[] = {600, 0, 100, 300};
  const int frame_count = argc > 1 ? argc - 1 : (int)(sizeof GENERATED_POINTS / sizeof *GENERATED_POINTS);
  Frame *frames = host_memory(frame_count * sizeof *frames);
  int32_t most_points = 0;
  for (int i = 0; i < frame_count; i++) {
    frames[i] = argc > 1 ? read_frame(argv[i + 1]) : make_frame(GENERATED_POINTS[i]);
    most_points = frames[i].count > most_points ? frames[i].count : most_points;
  }

  Network network = {0};
  check(j3d_context_open(NULL, &context));
  check(j3d_stream_create(context, &stream));
  plan_network(&network, most_points);
  capture_network(&network);

  bool all_ran = true;
  for (int i = 0; i < frame_count; i++) {
    all_ran &= run_frame(&network, &frames[i]);
    free(frames[i].points);
  }

  free(frames);
  destroy_network(&network);
  j3d_stream_destroy(context, stream);
  j3d_context_close(context);
  return all_ran ? 0 : 1;
}
