/* The differentiable Gaussian tile rasterizer. docs/splat.md gives the arithmetic.
 *
 * Below, N is the number of Gaussians and V that of cameras. Tensors are f32 unless they say otherwise. An
 * optional one is left all zero. An image of C channels is [V * C * height, width], or with `channels_last`
 * [V * height * width, C]. Colour images have three channels, or the plan's `features`; the others, one. */
#ifndef JIT3D_SPLAT_H
#define JIT3D_SPLAT_H

#include "core.h"

/* A row of `cameras`. The axes are x right, y down and z forward. */
typedef struct j3d_splat_camera {
  float rotation[9]; /* world to camera, row-major */
  float translation[3];
  float fx, fy, cx, cy; /* in pixels; the centre of the image is (width / 2, height / 2) */
  float position[3];    /* in the world; only the spherical harmonics read it */
  float unused;
} j3d_splat_camera;

#define J3D_SPLAT_CAMERA_FLOATS 20

typedef enum j3d_splat_convention {
  J3D_SPLAT_INRIA = 0, /* diff-gaussian-rasterization */
  J3D_SPLAT_GSPLAT = 1
} j3d_splat_convention;

/* Where (x, y, z) in the camera's frame is on the screen, before the principal point is added. */
typedef enum j3d_splat_camera_model {
  J3D_SPLAT_PINHOLE = 0, /* (fx x, fy y) / z */
  J3D_SPLAT_ORTHO = 1,   /* (fx x, fy y) */
  J3D_SPLAT_FISHEYE = 2  /* (fx x, fy y) atan2(r, z) / r, for r = hypot(x, y) */
} j3d_splat_camera_model;

/* ---- Plans ---- */

typedef struct j3d_splat_plan j3d_splat_plan;

typedef struct j3d_splat_desc {
  size_t size;
  j3d_splat_convention convention;
  int32_t features;  /* the width of ready colours or features, up to 4096. Default: spherical harmonics */
  int32_t sh_degree; /* the active degree, 0 to 4, if `features` is 0 */
  int32_t alpha, depth, inverse_depth; /* whether to render each of these too */
  int32_t fast;                        /* approximate the image; excludes `backward` */
  int32_t backward;
  int32_t absolute_gradient; /* allow `abs_means2d`; needs `backward`, and at most 128 features */
  j3d_sizes gaussians;
  const char *variant;                 /* for experiments: run this one, as j3d_variants spells it */
  j3d_stream stream;                   /* planning does not tune while this stream is capturing */
  j3d_splat_camera_model camera_model; /* of every camera; any but the pinhole needs gsplat's convention */
} j3d_splat_desc;

/* May compile and tune. The plan is immutable: any threads and streams may share it. */
J3D_API j3d_status j3d_splat_plan_create(j3d_context *context, const j3d_splat_desc *desc,
                                         j3d_splat_plan **plan);
J3D_API void j3d_splat_plan_destroy(j3d_splat_plan *plan);
J3D_API j3d_status j3d_splat_plan_choice(const j3d_splat_plan *plan, int64_t gaussians, j3d_choice *choice);

/* ---- Forward ---- */

/* A pair is a Gaussian and a bin of pixels under its bounding box. A bin's size depends on the variant. */
typedef struct j3d_splat_pairs {
  int64_t needed;
  int64_t overflowed; /* 1 if that is above `pair_capacity`, else 0 */
} j3d_splat_pairs;

/* The device time of each stage. A call fills in its own. */
typedef struct j3d_splat_timings {
  size_t size;
  double project_us, bin_us, sort_us, blend_us;
  double blend_backward_us, project_backward_us;
} j3d_splat_timings;

typedef struct j3d_splat_args {
  size_t size;
  j3d_tensor means;       /* in: [N, 3]; Gaussians past its `device_rows` are dropped. V * N < 2^31 */
  j3d_tensor scales;      /* in: [N, 3], standard deviations */
  j3d_tensor quats;       /* in: [N, 4], as w, x, y, z */
  j3d_tensor covariances; /* in: [N, 6], as xx, xy, xz, yy, yz, zz, in place of scales and quats */
  j3d_tensor opacities;   /* in: [N, 1] */
  j3d_tensor sh;          /* in: [N, 3 K] with the channel fastest, for any K >= (sh_degree + 1)^2... */
  j3d_tensor sh_rest;     /* ...or [N, 3] there and [N, 3 (K - 1)] here */
  j3d_tensor features;    /* in, in place of those two: [N, features], or [V * N, features] */
  j3d_tensor cameras;     /* in: [V, 20] */
  j3d_tensor background;  /* in: [1, channels] or [V, channels]. Default: zeros */

  int32_t width, height; /* 1 to 32768; all V images have at most 2^32 pixels */
  int32_t channels_last;
  int32_t antialiasing;
  /* In these four, 0 stands for the default, and -0.0f for zero itself. */
  float scale_modifier; /* of `scales`. Default: 1 */
  float low_pass;       /* the variance added on the screen. Default: 0.3 */
  float near_plane;     /* Default: 0.2; gsplat's, 0.01 */
  float far_plane;      /* Default: none; gsplat's, 1e10 */

  float max_alpha;   /* from 0.01 to below 1; not with `fast`. Default: 0.99 */
  float radius_clip; /* drop Gaussians whose radii are all at most this */

  j3d_tensor image;         /* out */
  j3d_tensor alpha;         /* out, if planned: the sum of the blending weights */
  j3d_tensor depth;         /* out, if planned: the weighted sum of z */
  j3d_tensor inverse_depth; /* out, if planned: the weighted sum of 1 / z */
  j3d_tensor radii;         /* out, optional: i32 [V * N, 1]; gsplat's, [V * N, 2]. 0 if dropped */
  j3d_splat_pairs *pairs;   /* out, optional: in device memory */

  int64_t pair_capacity; /* below 2^31 */
  void *state; /* what the backward call reads. Device memory, aligned to 16 bytes, as is the next */
  size_t state_bytes;
  void *workspace; /* scratch for either call */
  size_t workspace_bytes;
  j3d_splat_timings *timings; /* out, optional: in host memory. The call then waits, and cannot be captured */

  /* In Inria's convention, along x and y. One that is more than 2% from the camera's own gives the focal
   * length that sizes the splats, and leaves their centres where the camera puts them. Default: the camera's
   */
  float tan_half_fov[2];
} j3d_splat_args;

/* Both read only the rows of `means` and `cameras`, the width and height, and `pair_capacity`. */
J3D_API j3d_status j3d_splat_state_bytes(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                         size_t *bytes);
J3D_API j3d_status j3d_splat_workspace_bytes(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                             size_t *bytes);

/* Only queues work, so it can be captured in a graph. The images have the same bits on every run. If the
 * pairs overflow, the images hold the background alone, the gradients are zero, and `pairs` gives the
 * capacity needed; without `pairs`, j3d_check does. That also reports a camera with a value that is not
 * finite, or a focal length of 0. A negative one mirrors the image. */
J3D_API j3d_status j3d_splat_forward(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                     j3d_stream stream);

/* j3d_splat_forward with buffers that grow until the pairs fit, so it waits for the stream. It updates
 * `state`, `workspace`, their sizes and `pair_capacity`, which may all start at zero. The buffers belong to
 * the allocator, and the caller releases the last two, even after a failure. A NULL allocator is j3d_malloc
 * and j3d_free. */
J3D_API j3d_status j3d_splat_forward_growing(const j3d_splat_plan *plan, j3d_splat_args *args,
                                             const j3d_allocator *allocator, j3d_stream stream);

/* Writes V * N bytes of device memory: 1 where a mean is between the near and far planes, else 0. Reads only
 * `means`, `cameras` and those planes. */
J3D_API j3d_status j3d_splat_mark_visible(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                          uint8_t *visible, j3d_stream stream);

typedef enum j3d_splat_misfit {
  J3D_SPLAT_MATRICES_FIT = 0,
  J3D_SPLAT_NOT_A_PERSPECTIVE = 1, /* `projection` is no perspective times `view` */
  J3D_SPLAT_TAN_X_MISFITS = 2,     /* its field of view is more than 2% from that of `tan_half_fov` */
  J3D_SPLAT_TAN_Y_MISFITS = 3
} j3d_splat_misfit;

/* A camera as Inria's rasterizer takes it. A matrix multiplies column vectors, unless it is transposed. */
typedef struct j3d_splat_matrices {
  size_t size;
  j3d_tensor view;       /* in: [4, 4], world to camera */
  j3d_tensor projection; /* in: [4, 4], world to clip space; it gives fx, fy, cx and cy */
  j3d_tensor position;   /* in: [1, 3], or [3, 1] such as a column of the inverse view */
  int32_t view_is_transposed, projection_is_transposed;
  int32_t width, height;
  float tan_half_fov[2]; /* along x and y; only checked */
  j3d_tensor camera;     /* out: [1, 20] */
  int32_t *misfit;       /* out, optional: a j3d_splat_misfit, in device memory */
} j3d_splat_matrices;

/* Only queues work, so that matrices on the device need not come to the host. Needs Inria's convention. */
J3D_API j3d_status j3d_splat_pack_camera(const j3d_splat_plan *plan, const j3d_splat_matrices *matrices,
                                         j3d_stream stream);

/* The Gaussians as each camera sees them, as in gsplat's `meta`. All are optional. */
typedef struct j3d_splat_description {
  size_t size;
  j3d_tensor means2d;   /* out: [V * N, 2], in pixels; the first pixel's centre is (0.5, 0.5) */
  j3d_tensor depths;    /* out: [V * N, 1], z */
  j3d_tensor conics;    /* out: [V * N, 3], xx, xy and yy of the inverse of the filtered covariance */
  j3d_tensor opacities; /* out: [V * N, 1], after antialiasing */
} j3d_splat_description;

/* `args` is that of a forward call in gsplat's convention, with `radii`. Dropped Gaussians get zeros. Only
 * queues work, and needs neither state nor workspace, so it does not matter whether the pairs overflowed. */
J3D_API j3d_status j3d_splat_describe(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                      const j3d_splat_description *description, j3d_stream stream);

/* ---- Backward ---- */

/* Each has the shape of its namesake, and all are optional. Outputs are written whole, not added to. */
typedef struct j3d_splat_gradients {
  size_t size;
  j3d_tensor image, alpha, depth, inverse_depth;                                  /* in. Default: zeros */
  j3d_tensor means, scales, quats, covariances, opacities, sh, sh_rest, features; /* out */
  j3d_tensor cameras;      /* out: of each entry on its own, so the position does not follow the pose */
  j3d_tensor means2d;      /* out: [V * N, 2], by pixels times (width / 2, height / 2); gsplat's, by pixels */
  j3d_tensor abs_means2d;  /* out: the same, summing each pixel's absolute value */
  int32_t inria_gradients; /* reproduce the errors in Inria's gradients; not with gsplat's convention */
} j3d_splat_gradients;

/* `args` is that of a forward call, with its inputs and state as that call left them; its images are not
 * read, and may be left out; the workspace may be another. `pair_capacity` may be lowered to the pairs
 * needed, and the state cut to the size for that. It changes none of those, and only queues work. The last
 * bits vary from run to run, unless the context is deterministic. */
J3D_API j3d_status j3d_splat_backward(const j3d_splat_plan *plan, const j3d_splat_args *args,
                                      const j3d_splat_gradients *gradients, j3d_stream stream);

#endif
