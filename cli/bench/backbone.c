/* The benchmark of a twelve-layer LiDAR backbone with random weights, as a network file. */
#include <stdlib.h>
#include <string.h>

#include "cli/bench/backbone_file.h"
#include "cli/bench/bench.h"
#include "cli/jobs/conv_job.h"
#include "reference/values.h"

enum { LAYER_COUNT = 12 };

#define SUBMANIFOLD .kernel = {3, 3, 3}
#define HALVING .kind = J3D_REGULAR, .kernel = {3, 3, 3}, .stride = {2, 2, 2}

static const ConvCase LAYERS[LAYER_COUNT] = {
    {.in_channels = 4, .out_channels = 16, SUBMANIFOLD},
    {.in_channels = 16, .out_channels = 16, SUBMANIFOLD},
    {.in_channels = 16, .out_channels = 32, HALVING, .padding = {1, 1, 1}},
    {.in_channels = 32, .out_channels = 32, SUBMANIFOLD},
    {.in_channels = 32, .out_channels = 32, SUBMANIFOLD},
    {.in_channels = 32, .out_channels = 64, HALVING, .padding = {1, 1, 1}},
    {.in_channels = 64, .out_channels = 64, SUBMANIFOLD},
    {.in_channels = 64, .out_channels = 64, SUBMANIFOLD},
    {.in_channels = 64, .out_channels = 64, HALVING, .padding = {0, 1, 1}},
    {.in_channels = 64, .out_channels = 64, SUBMANIFOLD},
    {.in_channels = 64, .out_channels = 64, SUBMANIFOLD},
    {.in_channels = 64, .out_channels = 128, .kind = J3D_REGULAR, .kernel = {3, 1, 1}, .stride = {2, 1, 1}},
};

static bool make_layer(int index, const Sites *sites, Random *random, ConvCase *layer) {
  *layer = LAYERS[index];
  layer->dtype = J3D_F16;
  layer->activation = J3D_RELU;
  layer->scale =
      values_random(random, layer->dtype, layer->out_channels, 4); /* about keeps the features' size */
  return (layer->scale && sites_repeat(sites, 1, &layer->sites) && conv_case_randomise(layer, random)) ||
         FAILED("out of memory");
}

typedef struct {
  j3d_net *net;
  j3d_net_instance *instance;
  j3d_tensor inputs[2], outputs[LAYER_COUNT];
  j3d_buffer buffers[LAYER_COUNT];
} Backbone;

/* Close it whatever this returns. */
static bool open_backbone(Session *session, const ConvCase *layers, bool shows_all, bool no_graph,
                          Backbone *backbone) {
  const Sites *sites = &layers->sites;
  const j3d_net_options options = {.size = sizeof options, .no_graph = no_graph};
  void *file;
  size_t bytes;
  bool fine = backbone_file_make(layers, LAYER_COUNT, shows_all, &file, &bytes) &&
              ok(j3d_net_load_memory(session->context, file, bytes, &backbone->net)) &&
              ok(j3d_net_instance_create(backbone->net, &options, &backbone->instance)) &&
              session_tensor(session, layers->input, J3D_F16, sites->count, layers->in_channels,
                             &backbone->inputs[0]) &&
              session_tensor(session, sites->coords, J3D_I32, sites->count, 4, &backbone->inputs[1]);
  free(file);
  for (int i = 0; fine && i < (shows_all ? LAYER_COUNT : 1); i++) {
    const ConvCase *layer = &layers[shows_all ? i : LAYER_COUNT - 1];
    j3d_buffer *buffer = &backbone->buffers[i];
    j3d_net_port port = {.size = sizeof port};
    fine = ok(j3d_net_output(backbone->instance, i, &port)) &&
           session_allocate(session, port.bytes, &buffer->data);
    buffer->bytes = port.bytes;
    backbone->outputs[i] = (j3d_tensor){buffer->data, J3D_F16, .rows = conv_case_outputs(layer)->count,
                                        .cols = layer->out_channels};
  }
  return fine;
}

static void close_backbone(Backbone *backbone) {
  j3d_net_instance_destroy(backbone->instance);
  j3d_net_destroy(backbone->net);
}

static j3d_status run_frame(void *state) {
  const Backbone *backbone = state;
  return j3d_net_run(backbone->instance, backbone->inputs, backbone->buffers, NULL);
}

/* Holds each layer against the reference, given the output of the one before. The timed network keeps only
 * its last, so the others come from one that shows all. */
static bool check_layers(Session *session, ConvCase *layers, const Backbone *timed) {
  Backbone shown = {0};
  bool fine = ok(j3d_net_wait(timed->instance, NULL)) && open_backbone(session, layers, true, true, &shown) &&
              ok(run_frame(&shown)) && ok(j3d_net_wait(shown.instance, NULL));
  for (int i = 0; fine && i < LAYER_COUNT; i++) {
    if (i > 0) {
      free(layers[i].input);
      fine = session_fetch(session, &shown.outputs[i - 1], &layers[i].input);
    }
    const j3d_tensor *output = i < LAYER_COUNT - 1 ? &shown.outputs[i] : timed->outputs;
    fine = fine &&
           (conv_output_check(&layers[i], session, output) || FAILED("layer %d: %s", i, failure_message()));
  }
  close_backbone(&shown);
  return fine;
}

bool bench_backbone(const Bench *bench, const char *path) {
  Session *session = bench->session;
  Sites sites = {0};
  ConvCase layers[LAYER_COUNT] = {0};
  Backbone timed = {0};
  Measurement result = {0};
  Random random = {3};
  size_t arena_bytes;
  bool fine = bench_load_sites(bench, path, &sites);
  for (int i = 0; fine && i < LAYER_COUNT; i++)
    fine = make_layer(i, i ? conv_case_outputs(&layers[i - 1]) : &sites, &random, &layers[i]);
  fine =
      fine && open_backbone(session, layers, false, bench->workload->measure != BACKBONE, &timed) &&
      ok(run_frame(&timed)) && ok(j3d_net_arena_bytes(timed.instance, &arena_bytes)) &&
      bench_wall_time(session, (Work){run_frame, &timed, NULL}, MAX_ROUNDS, 1, true, &result.microseconds) &&
      check_layers(session, layers, &timed);
  if (fine) {
    result.bytes = (int64_t)arena_bytes;
    result.outputs = timed.outputs->rows;
    bench_print(bench, &result);
  }
  close_backbone(&timed);
  for (int i = 0; i < LAYER_COUNT; i++)
    conv_case_free(&layers[i]);
  free(sites.coords);
  return fine;
}
