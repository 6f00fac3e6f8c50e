/* Training a Gaussian scene on posed photos. docs/training.md has the recipes.
 *
 * Every pointer here is to host memory. A trainer has its own stream and device memory, and serves one thread
 * at a time. */
#ifndef JIT3D_TRAIN_H
#define JIT3D_TRAIN_H

#include "splat.h"

typedef struct j3d_trainer j3d_trainer;

typedef enum j3d_train_strategy {
  J3D_TRAIN_QUICK = 0,   /* cloning and splitting, on a schedule that scales with the steps */
  J3D_TRAIN_CLASSIC = 1, /* gsplat's DefaultStrategy and rates */
  J3D_TRAIN_MCMC = 2     /* gsplat's MCMCStrategy */
} j3d_train_strategy;

typedef struct j3d_photo {
  j3d_splat_camera camera;
  int32_t width, height; /* 1 to 32768, and at most 2^28 pixels */
  const uint8_t *pixels; /* [height][width][RGBA], with the colours multiplied by alpha */
} j3d_photo;

/* Dense arrays with a row for each Gaussian, as j3d_splat_args takes them in gsplat's convention. */
typedef struct j3d_train_scene {
  size_t size;
  float *means, *scales, *quats, *opacities;
  float *sh; /* of the highest degree, active or not */
} j3d_train_scene;

typedef struct j3d_train_desc {
  size_t size;
  const j3d_photo *photos;
  int64_t photo_count;
  /* Where the first Gaussians lie. Each is [point_count][3], and colours are from 0 to 1. */
  const float *points, *colours;
  int64_t point_count;
  /* Optional: go on from this, and ignore the points. The photos, strategy, steps, degree and seed must be
   * those that it was made with. */
  const void *checkpoint;
  size_t checkpoint_bytes;

  j3d_train_strategy strategy;
  int32_t steps;     /* up to 2^24. Default: the strategy's */
  int32_t sh_degree; /* the highest, 0 to 3 */
  int32_t seed;
  int64_t max_gaussians; /* up to 2^28. Default: the strategy's */
  float background[3];   /* from 0 to 1. A photo that is not opaque is trained over random ones instead */

  const j3d_train_scene *scene; /* optional: start from its `point_count` Gaussians, and ignore the points */
  int32_t first_sh_degree;      /* the active one at step 0, up to `sh_degree` */
} j3d_train_desc;

/* Copies the photos. Where the device has no room for them, its kernels read them from the host. */
J3D_API j3d_status j3d_trainer_create(j3d_context *context, const j3d_train_desc *desc,
                                      j3d_trainer **trainer);
J3D_API void j3d_trainer_destroy(j3d_trainer *trainer);

/* Takes `steps` more steps, or as many as remain. Each is one launch of a graph. It waits for the device, and
 * may plan and allocate, only at its ends and every 100 steps. How a run is divided into calls does not
 * change it. A loss that is not finite is J3D_ERROR_DATA. A failure to plan or to find room for the next
 * steps leaves the trainer sound, so that it can be saved. After any other, it can only be queried and
 * destroyed. */
J3D_API j3d_status j3d_trainer_run(j3d_trainer *trainer, int32_t steps);

typedef struct j3d_train_progress {
  size_t size;
  int32_t step, steps; /* taken, and in all */
  int64_t gaussians;
  int32_t sh_degree;          /* the active one */
  int32_t is_short_of_memory; /* so the scene has stopped growing */
  int64_t overflowed_steps;   /* those whose pairs did not fit, and that were taken again */
  const float *losses;        /* of each step taken; valid until the trainer is destroyed */
} j3d_train_progress;

J3D_API j3d_status j3d_trainer_query(const j3d_trainer *trainer, j3d_train_progress *progress);

typedef struct j3d_train_score {
  size_t size;
  double psnr, ssim; /* out: of the render clamped to 0..1, against the photo over the background */
  float *render;     /* out, optional: [3][height][width] */
} j3d_train_score;

/* The photo may be any, such as one that was held out. */
J3D_API j3d_status j3d_trainer_evaluate(j3d_trainer *trainer, const j3d_photo *photo, j3d_train_score *score);

/* Fills the arrays. */
J3D_API j3d_status j3d_trainer_scene(j3d_trainer *trainer, const j3d_train_scene *scene);

/* A checkpoint holds all that changes in training, with a version and a checksum. It begins with this. */
#define J3D_CHECKPOINT_MAGIC "j3dtrain"

J3D_API j3d_status j3d_trainer_checkpoint_bytes(const j3d_trainer *trainer, size_t *bytes);
J3D_API j3d_status j3d_trainer_checkpoint(j3d_trainer *trainer, void *checkpoint, size_t bytes);

#endif
