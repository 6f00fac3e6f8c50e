/* Packing a camera from Inria's matrices. */
#include "tests/ops/splat/splat_job.h"

enum { WIDTH = 64, HEIGHT = 48 };

/* Off centre, and with a view that is scaled by two. */
static const j3d_splat_camera CAMERA = {{0, 2, 0, 0, 0, 2, 2, 0, 0}, {1, 2, 3}, 80, 96, 30, 27, {4, 5, 6}, 0};

static j3d_tensor matrix_on_device(float matrix[4][4], bool transposed) {
  float stored[4][5] = {0};
  for (int i = 0; i < 16; i++)
    stored[i / 4][i % 4] = transposed ? matrix[i % 4][i / 4] : matrix[i / 4][i % 4];
  return (j3d_tensor){on_device(stored, sizeof stored), J3D_F32, 4, 4, 5, NULL};
}

static j3d_splat_matrices matrices_of_the_camera(bool view_transposed, bool projection_transposed) {
  const float lens[4][4] = {{2 * CAMERA.fx / WIDTH, 0, 2 * CAMERA.cx / WIDTH - 1},
                            {0, 2 * CAMERA.fy / HEIGHT, 2 * CAMERA.cy / HEIGHT - 1},
                            {0, 0, 1, -0.01f},
                            {0, 0, 1}};
  float view[4][4] = {[3][3] = 1}, projection[4][4] = {0};
  for (int i = 0; i < 12; i++)
    view[i / 4][i % 4] = i % 4 < 3 ? CAMERA.rotation[i / 4 * 3 + i % 4] : CAMERA.translation[i / 4];
  for (int i = 0; i < 64; i++)
    projection[i / 16][i % 4] += lens[i / 16][i / 4 % 4] * view[i / 4 % 4][i % 4];
  return (j3d_splat_matrices){.size = sizeof(j3d_splat_matrices),
                              .view = matrix_on_device(view, view_transposed),
                              .projection = matrix_on_device(projection, projection_transposed),
                              .position = tensor_on_device(CAMERA.position, J3D_F32, 1, 3),
                              .view_is_transposed = view_transposed,
                              .projection_is_transposed = projection_transposed,
                              .width = WIDTH,
                              .height = HEIGHT,
                              .tan_half_fov = {WIDTH / (2 * CAMERA.fx), HEIGHT / (2 * CAMERA.fy)},
                              .camera = tensor_on_device(NULL, J3D_F32, 1, J3D_SPLAT_CAMERA_FLOATS),
                              .misfit = on_device(&(int32_t){-1}, sizeof(int32_t))};
}

static j3d_splat_plan *plan_in(j3d_splat_convention convention) {
  j3d_splat_plan *plan;
  OK(j3d_splat_plan_create(context, &(j3d_splat_desc){sizeof(j3d_splat_desc), convention, .gaussians.max = 1},
                           &plan));
  return plan;
}

static int misfit_of(const j3d_splat_plan *plan, const j3d_splat_matrices *matrices) {
  OK(j3d_splat_pack_camera(plan, matrices, NULL));
  return *(int32_t *)on_host(matrices->misfit, sizeof(int32_t));
}

ON_GPU_AND_HOST(splat_camera, matrices_in_either_order) {
  j3d_splat_plan *plan = plan_in(J3D_SPLAT_INRIA);
  for (int order = 0; order < 4; order++) {
    const j3d_splat_matrices matrices = matrices_of_the_camera(order & 1, order & 2);
    cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_MATRICES_FIT);
    cr_assert_arr_eq(on_host(matrices.camera.data, sizeof CAMERA), &CAMERA, sizeof CAMERA);
  }
  j3d_splat_plan_destroy(plan);
}

ON_GPU_AND_HOST(splat_camera, a_position_that_is_a_column) {
  j3d_splat_plan *plan = plan_in(J3D_SPLAT_INRIA);
  j3d_splat_matrices matrices = matrices_of_the_camera(false, false);
  const float spaced[] = {CAMERA.position[0], -1, CAMERA.position[1], -1, CAMERA.position[2]};
  matrices.position = (j3d_tensor){on_device(spaced, sizeof spaced), J3D_F32, 3, 1, 2, NULL};
  cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_MATRICES_FIT);
  cr_assert_arr_eq(on_host(matrices.camera.data, sizeof CAMERA), &CAMERA, sizeof CAMERA);
  j3d_splat_plan_destroy(plan);
}

ON_GPU_AND_HOST(splat_camera, matrices_of_no_one_camera) {
  j3d_splat_plan *plan = plan_in(J3D_SPLAT_INRIA);
  j3d_splat_matrices matrices = matrices_of_the_camera(true, true);
  matrices.tan_half_fov[1] *= 1.01f;
  cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_MATRICES_FIT);
  matrices.tan_half_fov[1] *= 1.02f;
  cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_TAN_Y_MISFITS);
  matrices.tan_half_fov[0] *= 0.97f;
  cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_TAN_X_MISFITS);
  for (int axis = 0; axis < 3; axis++) { /* a view that has moved on without its projection */
    const j3d_splat_matrices moved = matrices_of_the_camera(false, false);
    const float shifted = CAMERA.translation[axis] + 0.03f;
    OK(j3d_upload(context, (float *)moved.view.data + axis * moved.view.row_stride + 3, &shifted,
                  sizeof shifted, NULL));
    cr_assert_eq(misfit_of(plan, &moved), J3D_SPLAT_NOT_A_PERSPECTIVE);
  }
  const j3d_splat_matrices rolled = matrices_of_the_camera(false, false);
  OK(j3d_upload(context, (float *)rolled.view.data + 2, &(float){0.02f}, sizeof(float), NULL));
  cr_assert_eq(misfit_of(plan, &rolled), J3D_SPLAT_NOT_A_PERSPECTIVE);
  matrices.projection = matrices.view;
  cr_assert_eq(misfit_of(plan, &matrices), J3D_SPLAT_NOT_A_PERSPECTIVE);
  j3d_splat_plan_destroy(plan);
}

Test(splat_camera, bad_arguments) {
  open_machine("sm_80");
  j3d_splat_plan *plan = plan_in(J3D_SPLAT_INRIA), *other = plan_in(J3D_SPLAT_GSPLAT);
  const j3d_splat_matrices good = matrices_of_the_camera(false, false);
#define PACK j3d_splat_pack_camera(plan, &bad, NULL)
  REFUSED_WITH(good, bad.view.rows = 3, PACK, "`view` has shape [3, 4]");
  REFUSED_WITH(good, bad.position.cols = 1, PACK, "`position` has shape [1, 1], but must be [3, 1]");
  REFUSED_WITH(good, bad.height = 0, PACK, "`height` is 0");
  REFUSED_WITH(good, bad.camera.data = bad.view.data, PACK, "`camera` overlaps `view`");
  REFUSED(j3d_splat_pack_camera(other, &good, NULL), "needs Inria's convention");
  j3d_splat_plan_destroy(plan);
  j3d_splat_plan_destroy(other);
}
