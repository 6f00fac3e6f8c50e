/* Farthest point sampling: three of four points. Exiting frees everything. */
// clang-format off
#include <jit3d/jit3d.h>
#include <stdio.h>

int main(void) {
  float xyz[4][3] = {{0, 0, 0}, {1, 0, 0}, {5, 0, 0}, {9, 0, 0}}; int32_t out[3];
  j3d_context *gpu; j3d_fps_plan *plan; j3d_fps_desc desc = {sizeof desc, .dtype = J3D_F32, .points.max = 4};
  j3d_fps_args a = {sizeof a, .points = {.dtype = J3D_F32, .rows = 4, .cols = 3},
                    .indices = {.dtype = J3D_I32, .rows = 1, .cols = 3}};
  if (j3d_context_open(NULL, &gpu) || j3d_fps_plan_create(gpu, &desc, &plan) || // compiles at first use
      j3d_malloc(gpu, sizeof xyz, &a.points.data) || j3d_upload(gpu, a.points.data, xyz, sizeof xyz, NULL) ||
      j3d_malloc(gpu, sizeof out, &a.indices.data) || j3d_fps_workspace_bytes(plan, &a, &a.workspace_bytes) ||
      j3d_malloc(gpu, a.workspace_bytes, &a.workspace) || j3d_fps(plan, &a, NULL) ||
      j3d_download(gpu, out, a.indices.data, sizeof out, NULL)) return puts(j3d_last_error()), 1;
  printf("%d %d %d\n", out[0], out[1], out[2]); // 0 3 2
}
