/* A trainer's device memory, and the rasterizer's plan, on which the size of some of it depends. */
#include "train/trainer.h"

void forget_graphs(j3d_trainer *trainer) {
  for (TrainingView *view = trainer->views; view < trainer->views + trainer->view_count; view++) {
    j3d_graph_destroy(trainer->context, view->graph);
    view->graph = NULL;
  }
}

static j3d_status move_buffer(j3d_trainer *trainer, j3d_buffer *buffer, j3d_buffer fresh, size_t kept_bytes) {
  const j3d_status status = j3d_copy(trainer->context, fresh.data, buffer->data, kept_bytes, trainer->stream)
                                ?: j3d_stream_wait(trainer->context, trainer->stream);
  forget_graphs(trainer);
  j3d_free(trainer->context, buffer->data);
  *buffer = fresh;
  return status;
}

/* A step reads one photo once, so they are what the device misses least. */
static j3d_status move_photos_to_host(j3d_trainer *trainer) {
  j3d_buffer mapped = {NULL, trainer->photos.bytes};
  TRY(j3d_malloc_mapped(trainer->context, mapped.bytes, &mapped.data));
  trainer->are_photos_on_host = true;
  return move_buffer(trainer, &trainer->photos, mapped, mapped.bytes);
}

j3d_status reserve(j3d_trainer *trainer, j3d_buffer *buffer, size_t bytes, size_t kept_bytes) {
  if (bytes <= buffer->bytes)
    return J3D_OK;
  j3d_buffer grown = {NULL, bytes};
  j3d_status status = j3d_malloc(trainer->context, bytes, &grown.data);
  if (status == J3D_ERROR_MEMORY && trainer->photos.data && !trainer->are_photos_on_host)
    status = move_photos_to_host(trainer) ?: j3d_malloc(trainer->context, bytes, &grown.data);
  TRY(status);
  return move_buffer(trainer, buffer, grown, buffer->data ? kept_bytes : 0);
}

j3d_status run_operator(j3d_trainer *trainer, const j3d_operation_plan *plan, j3d_call *call) {
  TRY(j3d_op_measure(plan, call));
  TRY(reserve(trainer, &trainer->workspace, call->workspace.bytes, 0));
  call->workspace = trainer->workspace;
  return j3d_op_run(plan, call, trainer->stream);
}

/* ---- The rasterizer ---- */

static j3d_status plan_rasterizer(j3d_trainer *trainer) {
  enum { LEAST_SIZE = 65536 };
  const int64_t size = (int64_t)1 << ceil_log2(max_i64(trainer->count, LEAST_SIZE));
  const j3d_splat_desc desc = {.size = sizeof desc,
                               .convention = J3D_SPLAT_GSPLAT,
                               .sh_degree = active_degree(trainer),
                               .backward = 1,
                               .absolute_gradient = trainer->recipe.has_absolute_gradient,
                               .gaussians = {size, size, size}};
  if (size == trainer->rasterizer_size && desc.sh_degree == trainer->rasterizer_degree)
    return J3D_OK;
  j3d_splat_plan *plan;
  TRY(j3d_splat_plan_create(trainer->context, &desc, &plan));
  forget_graphs(trainer);
  j3d_splat_plan_destroy(trainer->rasterizer);
  trainer->rasterizer = plan;
  trainer->rasterizer_size = size;
  trainer->rasterizer_degree = desc.sh_degree;
  return J3D_OK;
}

static j3d_status reserve_pairs(j3d_trainer *trainer, int64_t gaussians, int64_t pair_capacity) {
  j3d_splat_args args = rasterizer_args(trainer, trainer->width, trainer->height);
  args.means.rows = gaussians;
  args.pair_capacity = pair_capacity;
  size_t state_bytes, workspace_bytes;
  TRY(j3d_splat_state_bytes(trainer->rasterizer, &args, &state_bytes));
  TRY(j3d_splat_workspace_bytes(trainer->rasterizer, &args, &workspace_bytes));
  TRY(reserve(trainer, &trainer->workspace, workspace_bytes, 0));
  TRY(reserve(trainer, &trainer->state, state_bytes, 0));
  if (pair_capacity != trainer->pair_capacity)
    forget_graphs(trainer);
  trainer->pair_capacity = pair_capacity;
  return J3D_OK;
}

/* The pairs get half as many again as any view has needed, and grow once a fifth of that is all that is
 * spare. */
j3d_status reserve_for_rendering(j3d_trainer *trainer, int64_t gaussians, int64_t pairs) {
  enum { SPARE_PAIRS = 65536 };
  const bool is_tight = pairs + pairs / 5 >= trainer->pair_capacity;
  return reserve_pairs(trainer, gaussians,
                       is_tight ? min_i64(pairs + pairs / 2 + SPARE_PAIRS, INT32_MAX)
                                : trainer->pair_capacity);
}

j3d_status reserve_rasterizer(j3d_trainer *trainer) {
  TRY(plan_rasterizer(trainer));
  const j3d_status status = reserve_for_rendering(trainer, trainer->capacity, trainer->most_pairs);
  if (status != J3D_ERROR_MEMORY)
    return status;
  trainer->is_short_of_memory = true; /* but perhaps only for the margins */
  return reserve_pairs(trainer, trainer->count, max_i64(trainer->pair_capacity, trainer->most_pairs));
}

j3d_status expect_pairs(j3d_trainer *trainer, int64_t pairs) {
  if (pairs >= INT32_MAX)
    return FAIL(J3D_ERROR_DATA, "a view has more pairs than the rasterizer takes");
  trainer->most_pairs = max_i64(trainer->most_pairs, pairs);
  return J3D_OK;
}

/* ---- Gaussians and images ---- */

j3d_status reserve_gaussians(j3d_trainer *trainer, int64_t capacity) {
  const size_t column = capacity * sizeof(float);
  if (trainer->rasterizer)
    TRY(reserve_for_rendering(trainer, capacity, trainer->most_pairs));
  for (Set set = 0; set < SETS; set++)
    for (Part part = 0; part < PARTS; part++)
      TRY(reserve(trainer, &trainer->sets[set][part], part_bytes(trainer, part, capacity),
                  part_bytes(trainer, part, set == GRADIENTS ? 0 : trainer->count)));
  TRY(reserve(trainer, &trainer->statistics, 2 * column, trainer->count * sizeof(float[2])));
  TRY(reserve(trainer, &trainer->scales, 3 * column, 0));
  TRY(reserve(trainer, &trainer->opacities, column, 0));
  TRY(reserve(trainer, &trainer->radii, 2 * column, 0));
  TRY(reserve(trainer, &trainer->screen_gradients, 2 * column, 0));
  TRY(reserve(trainer, &trainer->origins, 2 * column, 0));
  trainer->capacity = max_i64(trainer->capacity, capacity);
  return J3D_OK;
}

j3d_status reserve_images(j3d_trainer *trainer, int32_t width, int32_t height) {
  const size_t pixels = (size_t)width * height;
  j3d_image_loss_call loss = loss_call(trainer, width, height);
  TRY(j3d_op_measure(trainer->plans[LOSS_PLAN], &loss.head));
  TRY(reserve(trainer, &trainer->workspace, loss.head.workspace.bytes, 0));
  TRY(reserve(trainer, &trainer->slopes, loss.slopes.bytes, 0));
  TRY(reserve(trainer, &trainer->image, pixels * sizeof(float[3]), 0));
  TRY(reserve(trainer, &trainer->image_gradient, pixels * sizeof(float[3]), 0));
  TRY(reserve(trainer, &trainer->target, pixels * sizeof(uint32_t), 0));
  trainer->width = (int32_t)max_i64(trainer->width, width);
  trainer->height = (int32_t)max_i64(trainer->height, height);
  return J3D_OK;
}

void free_memory(j3d_trainer *trainer) {
  const j3d_buffer others[] = {
      trainer->statistics,       trainer->scales,  trainer->opacities, trainer->radii,
      trainer->screen_gradients, trainer->origins, trainer->image,     trainer->image_gradient,
      trainer->target,           trainer->slopes,  trainer->state,     trainer->workspace};
  for (int i = 0; i < COUNT_OF(others); i++)
    j3d_free(trainer->context, others[i].data);
  for (Set set = 0; set < SETS; set++)
    for (Part part = 0; part < PARTS; part++)
      j3d_free(trainer->context, trainer->sets[set][part].data);
  (trainer->are_photos_on_host ? j3d_free_mapped : j3d_free)(trainer->context, trainer->photos.data);
  j3d_free(trainer->context, trainer->control);
}
