/* From checked calls to the kernels' arguments, and the layout of the state. */
#include <math.h>

#include "ops/splat/splat.h"

enum { LEAST_WAVE = 32 };

int64_t splat_sum_count(const j3d_run *run, const j3d_splat_call *call) {
  const j3d_splat_problem *problem = run->problem;
  const int64_t shape_sums =
      SPLAT_SHAPE_SUMS(problem->absolute_gradient, problem->depth, problem->inverse_depth);
  return call->views * call->gaussians * (shape_sums + round_up(splat_colours(problem), 4));
}

/* The bins of one image. */
typedef struct {
  int64_t columns, rows, bin_pixels;
} Cover;

static Cover cover_of(const j3d_run *run, const j3d_splat_call *call) {
  const BinShape *bin = run->variant->bound;
  const int64_t columns = ceil_div(call->width, bin->width), rows = ceil_div(call->height, bin->height);
  return (Cover){columns, rows, bin->width * bin->height};
}

int64_t splat_most_pairs(const j3d_run *run, const j3d_splat_call *call) {
  const Cover cover = cover_of(run, call);
  return saturating_product(call->views * cover.columns * cover.rows, call->gaussians);
}

/* It decides where long bins are cut, so it must not follow the capacity. Many colours make more of each
 * segment's work, and of its memory. */
static int64_t segment_capacity(const j3d_run *run, const j3d_splat_call *call) {
  enum { NARROW = 8, FEWEST_THAT_PAY = 5, SPLATS_A_SEGMENT = 1024 };
  const int64_t most = max_i64(min_i64(call->views * call->gaussians / SPLATS_A_SEGMENT, SPLAT_MOST_SEGMENTS),
                               SPLAT_FEW_SEGMENTS);
  const int64_t capacity = min_i64(most / ceil_div(splat_colours(run->problem), NARROW),
                                   splat_most_pairs(run, call) / SPLAT_LEAST_SEGMENT);
  return call->gaussians > SPLAT_SHORT_BIN && capacity >= FEWEST_THAT_PAY ? capacity : 0;
}

static SplatBytes lay_out(const j3d_run *run, const j3d_splat_call *call, void *kept_memory, void *workspace,
                          SplatState *state) {
  const j3d_splat_problem *problem = run->problem;
  const Cover cover = cover_of(run, call);
  const int64_t cameras = call->views, pairs = call->pair_capacity,
                bins = cameras * cover.columns * cover.rows;
  const int64_t segments = segment_capacity(run, call),
                channels = splat_colours(problem) + problem->depth + problem->inverse_depth + problem->alpha;
  const int64_t ends = problem->backward ? (segments + bins) * cover.bin_pixels : 0;
  const int64_t padded_pairs = pairs + (bins + 1) * SPLAT_PAIR_ROUND; /* blending reads a round ahead */
  Arena kept = {kept_memory, 0}, forward = {workspace, 0}, backward = forward;
  state->bins = arena_take(&kept, segments + bins, sizeof *state->bins);
  state->siblings = arena_take(&kept, segments, sizeof *state->siblings);
  state->segment_sums =
      arena_take(&kept, segments * channels * cover.bin_pixels, sizeof *state->segment_sums);
  state->splats = arena_take(&kept, cameras * call->gaussians, sizeof *state->splats);
  state->patch_ends = arena_take(&kept, ends / LEAST_WAVE, sizeof *state->patch_ends);
  state->pixel_ends = arena_take(&kept, ends, sizeof *state->pixel_ends);
  state->pairs = arena_take(&kept, padded_pairs, sizeof *state->pairs);

  state->totals = arena_take(&forward, 1, sizeof *state->totals);
  state->lists = arena_take(&forward, bins, sizeof *state->lists);
  state->long_bins = arena_take(&forward, segments / 2, sizeof *state->long_bins);
  state->segment_light = arena_take(&forward, segments * cover.bin_pixels, sizeof *state->segment_light);
  /* Past its first, a bin's chunks are at least half full. */
  state->entries = arena_take(&forward, bins * SPLAT_FIRST_CHUNK + 2 * pairs, sizeof *state->entries);
  state->spare = arena_take(&forward, padded_pairs, sizeof(uint64_t) + sizeof(uint32_t));

  if (problem->backward) {
    const int64_t sums = splat_sum_count(run, call), waves = cameras * ceil_div(call->gaussians, LEAST_WAVE);
    state->sums = arena_take(&backward, sums, sizeof *state->sums);
    state->exact_sums = arena_take(&backward, adds_integers(problem) ? sums : 0, sizeof *state->exact_sums);
    state->pose_sums = arena_take(&backward, waves * SPLAT_POSE_FLOATS, sizeof *state->pose_sums);
  }
  return (SplatBytes){kept.used, forward.used, backward.used};
}

SplatBytes splat_bytes(const j3d_run *run, const j3d_splat_call *call) {
  return lay_out(run, call, NULL, NULL, &(SplatState){0});
}

static SplatRows rows_of(const j3d_tensor *tensor) {
  return (SplatRows){tensor->cols ? tensor->data : NULL, (int)tensor_stride(tensor), (int)tensor->cols};
}

static SplatImage image_of(const j3d_splat_call *call, const j3d_tensor *image) {
  const int64_t stride = tensor_stride(image), per_camera = image->rows / call->views * stride;
  return call->channels_last ? (SplatImage){image->data, per_camera, 1, call->width * stride, (int)stride}
                             : (SplatImage){image->data, per_camera, call->height * stride, stride, 1};
}

SplatArgs splat_view_args(const j3d_run *run, const j3d_splat_call *call) {
  return (SplatArgs){.scene = {rows_of(&call->means), rows_of(&call->scales), rows_of(&call->quats),
                               rows_of(&call->covariances), rows_of(&call->opacities), rows_of(&call->sh),
                               rows_of(&call->sh_rest), rows_of(&call->colors), rows_of(&call->cameras)},
                     .device_count = call->means.device_rows,
                     .fault = run->context->fault,
                     .gaussians = (int)call->gaussians,
                     .cameras = (int)call->views,
                     .scene_cameras = (int)(call->views / max_i64(call->scenes, 1)),
                     .near_plane =
                         fmaxf((float)call->near_plane, 1e-30f), /* the sort needs depths above zero */
                     .far_plane = (float)call->far_plane};
}

SplatArgs splat_forward_args(const j3d_run *run, const j3d_splat_call *call) {
  const Cover cover = cover_of(run, call);
  SplatArgs args = splat_view_args(run, call);
  args.bin_columns = (int)cover.columns;
  args.bin_rows = (int)cover.rows;
  args.bin_pixels = (int)cover.bin_pixels;
  args.segment_capacity = (int)segment_capacity(run, call);
  lay_out(run, call, call->state.data, call->head.workspace.data, &args.state);
  args.images = (SplatImages){image_of(call, &call->image), image_of(call, &call->depth_image),
                              image_of(call, &call->inverse_depth_image), image_of(call, &call->alpha_image)};
  args.background = rows_of(&call->background);
  args.background.stride *= call->background.rows > 1;
  args.radii = rows_of(&call->radii);
  args.reported_count = call->pairs.data;
  args.width = (int)call->width;
  args.height = (int)call->height;
  args.pair_capacity = (int)call->pair_capacity;
  args.has_features_per_camera = (int)call->colors_per_view;
  args.antialiasing = (int)call->antialiasing;
  args.scale_modifier = fabsf((float)call->scale_modifier);
  args.low_pass = fabsf((float)call->low_pass);
  args.max_alpha = (float)call->max_alpha;
  args.inverse_max_alpha = 1 / args.max_alpha;
  args.radius_clip = (float)call->radius_clip;
  args.stated_focal[0] = call->tan_x > 0 ? (float)((double)call->width / 2 / call->tan_x) : 0;
  args.stated_focal[1] = call->tan_y > 0 ? (float)((double)call->height / 2 / call->tan_y) : 0;
  return args;
}

SplatDescribeArgs splat_describe_args(const j3d_run *run) {
  const j3d_splat_describe_call *call = run->call;
  j3d_splat_call forward = scene_in(call);
  forward.head.workspace.data = NULL;
  forward.radii = call->radii;
  return (SplatDescribeArgs){.forward = splat_forward_args(run, &forward),
                             .means2d = rows_of(&call->means2d),
                             .depths = rows_of(&call->depths),
                             .conics = rows_of(&call->conics),
                             .opacities = rows_of(&call->drawn_opacities),
                             .major_radii = rows_of(&call->major_radii),
                             .tiles = rows_of(&call->tiles),
                             .tile_size = (int)call->tile_size};
}

j3d_splat_call splat_forward_of(const j3d_splat_backward_call *call) {
  j3d_splat_call forward = scene_in(call);
  forward.pair_capacity = call->pair_capacity;
  forward.state = call->state;
  return forward;
}

SplatBackwardArgs splat_backward_args(const j3d_run *run) {
  const j3d_splat_backward_call *call = run->call;
  const j3d_splat_call forward = splat_forward_of(call);
  return (SplatBackwardArgs){
      .forward = splat_forward_args(run, &forward),
      .upstream = {image_of(&forward, &call->grad_image), image_of(&forward, &call->grad_depth_image),
                   image_of(&forward, &call->grad_inverse_depth_image),
                   image_of(&forward, &call->grad_alpha_image)},
      .gradients = {rows_of(&call->grad_means), rows_of(&call->grad_scales), rows_of(&call->grad_quats),
                    rows_of(&call->grad_covariances), rows_of(&call->grad_opacities), rows_of(&call->grad_sh),
                    rows_of(&call->grad_sh_rest), rows_of(&call->grad_colors), rows_of(&call->grad_cameras)},
      .means2d = rows_of(call->grad_padded_means2d.data ? &call->grad_padded_means2d : &call->grad_means2d),
      .abs_means2d = rows_of(&call->grad_abs_means2d),
      .inria_gradients = (int)call->inria_gradients,
      .most_free_alpha = call->inria_gradients ? INFINITY : (float)call->max_alpha};
}

SplatSpreadArgs splat_spread_args(const j3d_run *run) {
  const j3d_splat_harmonics_gradient_call *call = run->call;
  const j3d_splat_call scene = {
      .gaussians = call->gaussians, .views = 1, .means = call->means, .cameras = call->cameras};
  return (SplatSpreadArgs){splat_view_args(run, &scene), rows_of(&call->grad_constant),
                           .gradients.sh = rows_of(&call->grad_sh)};
}
