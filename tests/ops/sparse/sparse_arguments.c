/* What the sparse-tensor operators refuse, and what they say. */
#include <jit3d/sparse.h>

#include "tests/support/support.h"

enum { ROWS = 6, CHANNELS = 72, BATCH = 2, CELLS = BATCH * 2 * 3 * 4, WORKSPACE_BYTES = 1 << 16 };

static const int32_t SHAPE[] = {2, 3, 4};

/* `change` spoils `bad`, which is a copy of the valid `args`. */
#define REFUSES(function, change, fragment)                                                                  \
  do {                                                                                                       \
    __typeof__(args) bad = args;                                                                             \
    change;                                                                                                  \
    FAILS(function(plan, &bad, NULL), J3D_ERROR_ARGUMENT, fragment);                                         \
  } while (0)

#define COMMON_ARGS(type)                                                                                    \
  .size = sizeof(type), .batch = BATCH, .shape = {2, 3, 4}, .workspace = on_device(NULL, WORKSPACE_BYTES),   \
  .workspace_bytes = WORKSPACE_BYTES

static j3d_sparse_plan *open_plan(j3d_sparse_kind kind) {
  j3d_sparse_plan *plan;
  open_machine("sm_90a");
  OK(j3d_sparse_plan_create(context, &(j3d_sparse_desc){sizeof(j3d_sparse_desc), kind, J3D_F16, CHANNELS, 3},
                            &plan));
  return plan;
}

static j3d_tensor features(int64_t rows) { return tensor_on_device(NULL, J3D_F16, rows, CHANNELS); }

static j3d_sparse_tensor sparse(void) {
  return (j3d_sparse_tensor){tensor_on_device((int32_t[ROWS][4]){{0}}, J3D_I32, ROWS, 4), features(ROWS)};
}

Test(sparse_arguments, plans) {
  static const struct {
    j3d_sparse_desc desc;
    const char *message;
  } CASES[] = {{{0, J3D_SPARSE_ADD, J3D_F16, 8, 3}, "j3d_sparse_desc"},
               {{sizeof(j3d_sparse_desc), 0, J3D_F16, 8, 3}, "kind is 0"},
               {{sizeof(j3d_sparse_desc), 5, J3D_F16, 8, 3}, "kind is 5"},
               {{sizeof(j3d_sparse_desc), J3D_SPARSE_ADD, J3D_I32, 8, 3}, "dtype is i32"},
               {{sizeof(j3d_sparse_desc), J3D_SPARSE_DENSE, J3D_F16, 0, 3}, "channels is 0"},
               {{sizeof(j3d_sparse_desc), J3D_SPARSE_DENSE, J3D_F16, 65537, 3}, "channels is 65537"},
               {{sizeof(j3d_sparse_desc), J3D_SPARSE_GLOBAL_MAX, J3D_F16, 8, 5}, "dims is 5"}};
  j3d_sparse_plan *plan;
  open_machine("sm_90a");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    FAILS(j3d_sparse_plan_create(context, &CASES[i].desc, &plan), J3D_ERROR_ARGUMENT, CASES[i].message);
    cr_assert_null(plan);
  }
  const j3d_sparse_desc good = {sizeof good, J3D_SPARSE_ADD, J3D_F16, CHANNELS, 3};
  FAILS(j3d_sparse_plan_create(NULL, &good, &plan), J3D_ERROR_ARGUMENT, "context");
  FAILS(j3d_sparse_plan_create(context, NULL, &plan), J3D_ERROR_ARGUMENT, "NULL");
  FAILS(j3d_sparse_plan_create(context, &good, NULL), J3D_ERROR_ARGUMENT, "`plan` is NULL");
  j3d_sparse_plan_destroy(NULL);
}

Test(sparse_arguments, workspace_queries) {
  j3d_sparse_plan *plan = open_plan(J3D_SPARSE_DENSE);
  size_t bytes;
  FAILS(j3d_sparse_workspace_bytes(NULL, 1, 1, SHAPE, &bytes), J3D_ERROR_ARGUMENT, "`plan` is NULL");
  FAILS(j3d_sparse_workspace_bytes(plan, 1, 1, NULL, &bytes), J3D_ERROR_ARGUMENT, "`shape` is NULL");
  FAILS(j3d_sparse_workspace_bytes(plan, 1, 1, SHAPE, NULL), J3D_ERROR_ARGUMENT, "`bytes` is NULL");
  FAILS(j3d_sparse_workspace_bytes(plan, -1, 1, SHAPE, &bytes), J3D_ERROR_ARGUMENT, "sites is -1");
  FAILS(j3d_sparse_workspace_bytes(plan, (1 << 28) + 1, 1, SHAPE, &bytes), J3D_ERROR_ARGUMENT,
        "sites is 268435457");
  FAILS(j3d_sparse_workspace_bytes(plan, 1, 0, SHAPE, &bytes), J3D_ERROR_ARGUMENT, "`batch` is 0");
  FAILS(j3d_sparse_workspace_bytes(plan, 1, 2, (int32_t[]){1024, 1024, 1024}, &bytes), J3D_ERROR_ARGUMENT,
        "2147483648 cells");
  j3d_sparse_plan_destroy(plan);
}

Test(sparse_arguments, global_pooling) {
  j3d_sparse_plan *plan = open_plan(J3D_SPARSE_GLOBAL_MAX);
  j3d_global_pool_args args = {COMMON_ARGS(j3d_global_pool_args), .sparse = sparse(),
                               .pooled = features(BATCH),
                               .argmax = tensor_on_device(NULL, J3D_I32, BATCH, CHANNELS)};
  OK(j3d_global_pool(plan, &args, NULL));
  FAILS(j3d_global_pool(NULL, &args, NULL), J3D_ERROR_ARGUMENT, "j3d_global_pool: `plan` is NULL");
  FAILS(j3d_to_dense(plan, NULL, NULL), J3D_ERROR_ARGUMENT,
        "j3d_to_dense needs a plan for dense, but this one is for global_pool");
  REFUSES(j3d_global_pool, bad.size = 0, "j3d_global_pool_args");
  REFUSES(j3d_global_pool, bad.sparse.coords.cols = 3,
          "`sparse.coords` has shape [6, 3], but must be [6, 4]");
  REFUSES(j3d_global_pool, bad.sparse.coords.rows = 1 << 29, "`sparse.coords` has shape [536870912, 4]");
  REFUSES(j3d_global_pool, bad.sparse.features.rows = 5,
          "`sparse.features` has shape [5, 72], but must be [6, 72]");
  REFUSES(j3d_global_pool, bad.sparse.features.dtype = J3D_F32, "has dtype f32, but must be f16");
  REFUSES(j3d_global_pool, bad.shape[2] = 0, "`shape` is 2x3x0");
  REFUSES(j3d_global_pool, bad.batch = 3, "`pooled` has shape [2, 72], but must be [3, 72]");
  REFUSES(j3d_global_pool, bad.pooled.data = bad.sparse.features.data, "`pooled` overlaps `sparse.features`");
  REFUSES(j3d_global_pool, bad.argmax.data = bad.pooled.data, "`pooled` overlaps `argmax`");
  REFUSES(j3d_global_pool, bad.counts = bad.argmax, "`counts` is given, but the plan has average=0");
  REFUSES(j3d_global_pool, bad.argmax.cols = 1, "`argmax` has shape [2, 1]");
  REFUSES(j3d_global_pool, bad.workspace_bytes = 16, "`workspace` holds 16 bytes");
  REFUSES(j3d_global_pool_backward, bad.argmax = (j3d_tensor){0}, "`argmax` is missing");
  j3d_sparse_plan_destroy(plan);
}

Test(sparse_arguments, dense) {
  j3d_sparse_plan *plan = open_plan(J3D_SPARSE_DENSE);
  j3d_dense_args args = {COMMON_ARGS(j3d_dense_args), .sparse = sparse(), .dense = features(CELLS),
                         .count = on_device(NULL, 4)};
  OK(j3d_to_dense(plan, &args, NULL));
  FAILS(j3d_sparse_add(plan, NULL, NULL), J3D_ERROR_ARGUMENT, "needs a plan for sparse_add");
  REFUSES(j3d_to_dense, bad.dense.rows--, "`dense` has shape [47, 72], but must be [48, 72]");
  REFUSES(j3d_to_dense, bad.channels_first = 1, "must be [144, 24]");
  REFUSES(j3d_to_dense, bad.shape[0] = 1 << 30, "must have fewer than 2^31");
  REFUSES(j3d_to_dense, bad.sparse.features.data = bad.dense.data, "`dense` overlaps `sparse.features`");
  REFUSES(j3d_to_dense_backward, bad.workspace = NULL, "`workspace` is NULL");
  REFUSES(j3d_from_dense, bad.channels_first = 1, "channels_first is 1");
  REFUSES(j3d_from_dense, bad.count = NULL, "`count` is");
  j3d_sparse_plan_destroy(plan);
}

Test(sparse_arguments, addition) {
  j3d_sparse_plan *plan = open_plan(J3D_SPARSE_ADD);
  j3d_sparse_add_args args = {COMMON_ARGS(j3d_sparse_add_args), .a = sparse(), .b = sparse(), .sum = sparse(),
                              .count = on_device(NULL, 4)};
  OK(j3d_sparse_add(plan, &args, NULL));
  REFUSES(j3d_sparse_add, bad.b.features.cols = 8, "`b.features` has shape [6, 8]");
  REFUSES(j3d_sparse_add, bad.sum.coords.data = NULL, "`sum.coords` has 6 rows, but its data is NULL");
  REFUSES(j3d_sparse_add, bad.b_places = tensor_on_device(NULL, J3D_I32, 5, 1),
          "`b_places` has shape [5, 1]");
  REFUSES(j3d_sparse_add, bad.sum.features = bad.a.features, "`sum.features` overlaps `a.features`");
  REFUSES(j3d_sparse_add, bad.sum.coords = bad.b.coords, "`sum.coords` overlaps `b.coords`");
  REFUSES(j3d_sparse_add, bad.count = NULL, "`count` is");
  REFUSES(j3d_sparse_add, bad.a.coords.device_rows = bad.count, "`count` overlaps `a.coords.device_rows`");
  REFUSES(j3d_sparse_add, bad.a.features.data = bad.workspace, "`workspace` overlaps `a.features`");
  REFUSES(j3d_sparse_add, bad.batch = -1, "`batch` is -1");
  REFUSES(j3d_sparse_add, bad.workspace_bytes = 0, "j3d_sparse_workspace_bytes");
  j3d_sparse_plan_destroy(plan);
}

Test(sparse_arguments, the_gradient_of_an_addition) {
  j3d_sparse_plan *plan = open_plan(J3D_SPARSE_ADD);
  j3d_sparse_add_backward_args args = {sizeof args, features(2),
                                       tensor_on_device((int32_t[]){2, INT32_MAX, INT32_MIN}, J3D_I32, 3, 1),
                                       features(3)};
  const uint16_t zeros[3][CHANNELS] = {0};
  OK(j3d_sparse_add_backward(plan, &args, NULL));
  cr_assert_arr_eq(on_host(args.gradient.data, sizeof zeros), zeros, sizeof zeros);
  REFUSES(j3d_sparse_add_backward, bad.sum_gradient.cols = 8, "`sum_gradient` has shape [2, 8]");
  REFUSES(j3d_sparse_add_backward, bad.places.dtype = J3D_F32, "`places` has dtype f32");
  REFUSES(j3d_sparse_add_backward, bad.gradient.rows = 2, "must be [3, 72]");
  REFUSES(j3d_sparse_add_backward, bad.sum_gradient = bad.gradient, "`gradient` overlaps `sum_gradient`");
  j3d_sparse_plan_destroy(plan);
}
