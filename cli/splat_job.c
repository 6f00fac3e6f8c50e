#include "cli/splat_job.h"

static bool move_to_device(Session *session, j3d_tensor *tensor) {
  return session_tensor(session, tensor->data, tensor->dtype, tensor->rows, tensor->cols, tensor);
}

bool splat_job_upload(SplatJob *job, Session *session, const Scene *scene, const View *view,
                      j3d_splat_convention convention) {
  *job = (SplatJob){.desc = {.size = sizeof job->desc,
                             .convention = convention,
                             .sh_degree = scene->sh_degree,
                             .gaussians = {.min = scene->count, .max = scene->count ? scene->count : 1}},
                    .args = scene_args(scene, &view->camera, view->width, view->height)};
  j3d_splat_args *args = &job->args;
  return move_to_device(session, &args->means) && move_to_device(session, &args->scales) &&
         move_to_device(session, &args->quats) && move_to_device(session, &args->opacities) &&
         move_to_device(session, &args->sh) && move_to_device(session, &args->cameras) &&
         session_tensor(session, NULL, J3D_F32, 3L * view->height, view->width, &args->image) &&
         session_tensor(session, NULL, J3D_I32, scene->count, convention == J3D_SPLAT_GSPLAT ? 2 : 1,
                        &args->radii) &&
         session_allocate(session, sizeof *args->pairs, (void **)&args->pairs);
}

bool splat_job_start(SplatJob *job, Session *session) {
  return ok(j3d_splat_plan_create(session->context, &job->desc, &job->plan)) &&
         ok(j3d_splat_plan_choice(job->plan, job->args.means.rows, &job->choice)) &&
         ok(j3d_splat_forward_growing(job->plan, &job->args, NULL, NULL)) &&
         ok(j3d_download(session->context, &job->pairs, &job->args.pairs->needed, sizeof job->pairs, NULL));
}

j3d_status splat_job_run(void *state) {
  const SplatJob *job = state;
  const j3d_status status = j3d_splat_forward(job->plan, &job->args, NULL);
  return status == J3D_OK && job->desc.backward
             ? j3d_splat_backward(job->plan, &job->args, &job->gradients, NULL)
             : status;
}

void splat_job_end(SplatJob *job, Session *session) {
  j3d_free(session->context, job->args.state);
  j3d_free(session->context, job->args.workspace);
  j3d_splat_plan_destroy(job->plan);
  job->plan = NULL;
  job->args.state = job->args.workspace = NULL;
  job->args.state_bytes = job->args.workspace_bytes = 0;
  job->args.pair_capacity = 0;
}
