/* Generated from the declaration of splat. Do not edit. */
#ifndef J3D_SPLAT_DECLARATION_H
#define J3D_SPLAT_DECLARATION_H

#include <jit3d/op.h>

#define J3D_SPLAT_CONVENTION_INRIA 0
#define J3D_SPLAT_CONVENTION_GSPLAT 1
#define J3D_SPLAT_CAMERA_MODEL_PINHOLE 0
#define J3D_SPLAT_CAMERA_MODEL_ORTHO 1
#define J3D_SPLAT_CAMERA_MODEL_FISHEYE 2
typedef struct j3d_splat_problem {
  j3d_integer convention;          /* inria or gsplat */
  j3d_integer features;            /* from 0 to 4096. The width of `colors`, or 0 for harmonics */
  j3d_integer sh_degree;           /* from 0 to 4. The active one */
  j3d_integer alpha;               /* 0 or 1 */
  j3d_integer depth;               /* 0 or 1 */
  j3d_integer inverse_depth;       /* 0 or 1 */
  j3d_integer fast;                /* 0 or 1. Approximate the image */
  j3d_integer backward;            /* 0 or 1 */
  j3d_integer absolute_gradient;   /* 0 or 1 */
  j3d_integer deterministic;       /* 0 or 1 */
  j3d_integer camera_model;        /* pinhole, ortho or fisheye. The last two need gsplat's convention */
} j3d_splat_problem;

/* splat: Renders activated Gaussians for each camera. */
typedef struct j3d_splat_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 2147483647 */
  j3d_integer views;               /* extent, from 1 to 16777216 */
  j3d_integer scenes;              /* from 0 to 16777216. If not 0, a batch of so many, each seen by an equal run of the views */
  j3d_integer inria_shapes;        /* 0 or 1. One view with no axis for it, and opacities as a column */
  j3d_integer width;               /* from 1 to 32768 */
  j3d_integer height;              /* from 1 to 32768 */
  j3d_tensor means;                /* in: f32 [scenes if scenes, gaussians, 3] */
  j3d_tensor scales;               /* in, if !covariances: f32 [scenes if scenes, gaussians, 3]. Standard deviations */
  j3d_tensor quats;                /* in, if !covariances: f32 [scenes if scenes, gaussians, 4]. As w, x, y, z */
  j3d_tensor covariances;          /* in, optional: f32 [scenes if scenes, gaussians, 6]. As xx, xy, xz, yy, yz, zz */
  j3d_tensor opacities;            /* in: f32 [scenes if scenes, gaussians | 1 if inria_shapes] */
  j3d_integer coefficients;        /* extent, from 0 to 2147483647 */
  j3d_tensor sh;                   /* in, if !features: f32 [scenes if scenes, gaussians | coefficients, 3] */
  j3d_integer more_coefficients;   /* extent, from 0 to 2147483647 */
  j3d_tensor sh_rest;              /* in, optional, if !features: f32 [scenes if scenes, gaussians | more_coefficients, 3]. If `sh` has only the first */
  j3d_integer colors_per_view;     /* 0 or 1 */
  j3d_tensor colors;               /* in, if features: f32 [views if colors_per_view, scenes if scenes && !colors_per_view, gaussians, features] */
  j3d_tensor cameras;              /* in: f32 [views, 20]. Each is a j3d_splat_camera */
  j3d_integer background_per_view; /* 0 or 1 */
  j3d_tensor background;           /* in, optional: f32 [views if background_per_view | features ? features : 3] */
  j3d_integer channels_last;       /* 0 or 1 */
  j3d_integer antialiasing;        /* 0 or 1 */
  double scale_modifier;           /* from 0 to 3.4028235e38 */
  double low_pass;                 /* from 0 to 3.4028235e38. The variance added on the screen */
  double near_plane;               /* from 0 to 3.4028235e38 */
  double far_plane;                /* from 0 to inf */
  double max_alpha;                /* from 0.01 to 0.99999994 */
  double radius_clip;              /* from 0 to 3.4028235e38. Drop Gaussians whose radii are all at most this */
  double tan_x;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  double tan_y;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  j3d_integer pair_capacity;       /* from 0 to 2147483647. Of a Gaussian and a bin of pixels under it */
  j3d_integer strict;              /* 0 or 1. An overflow is a fault even if `pairs` tells of it */
  j3d_tensor image;                /* out: f32 [views if !inria_shapes, features ? features : 3 if !channels_last, height, width, features ? features : 3 if channels_last] */
  j3d_tensor alpha_image;          /* out, if alpha: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor depth_image;          /* out, if depth: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor inverse_depth_image;  /* out, if inverse_depth: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor radii;                /* out, optional: i32 [views if !inria_shapes, gaussians | 2 if convention == gsplat]. 0 if dropped */
  j3d_tensor pairs;                /* out, optional: i64 [2]. A j3d_splat_pairs */
  j3d_buffer state;                /* out. What the backward call reads */
} j3d_splat_call;
#define J3D_SPLAT_CALL_INIT \
  {{sizeof(j3d_splat_call), "splat", J3D_NONE}, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, 0, 1, 0.3, 0.2, 3e38, 0.99, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* splat_backward: The plan needs `backward`. `pair_capacity` may be lowered to the pairs needed. */
typedef struct j3d_splat_backward_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 2147483647 */
  j3d_integer views;               /* extent, from 1 to 16777216 */
  j3d_integer scenes;              /* from 0 to 16777216. If not 0, a batch of so many, each seen by an equal run of the views */
  j3d_integer inria_shapes;        /* 0 or 1. One view with no axis for it, and opacities as a column */
  j3d_integer width;               /* from 1 to 32768 */
  j3d_integer height;              /* from 1 to 32768 */
  j3d_tensor means;                /* in: f32 [scenes if scenes, gaussians, 3] */
  j3d_tensor scales;               /* in, if !covariances: f32 [scenes if scenes, gaussians, 3]. Standard deviations */
  j3d_tensor quats;                /* in, if !covariances: f32 [scenes if scenes, gaussians, 4]. As w, x, y, z */
  j3d_tensor covariances;          /* in, optional: f32 [scenes if scenes, gaussians, 6]. As xx, xy, xz, yy, yz, zz */
  j3d_tensor opacities;            /* in: f32 [scenes if scenes, gaussians | 1 if inria_shapes] */
  j3d_integer coefficients;        /* extent, from 0 to 2147483647 */
  j3d_tensor sh;                   /* in, if !features: f32 [scenes if scenes, gaussians | coefficients, 3] */
  j3d_integer more_coefficients;   /* extent, from 0 to 2147483647 */
  j3d_tensor sh_rest;              /* in, optional, if !features: f32 [scenes if scenes, gaussians | more_coefficients, 3]. If `sh` has only the first */
  j3d_integer colors_per_view;     /* 0 or 1 */
  j3d_tensor colors;               /* in, if features: f32 [views if colors_per_view, scenes if scenes && !colors_per_view, gaussians, features] */
  j3d_tensor cameras;              /* in: f32 [views, 20]. Each is a j3d_splat_camera */
  j3d_integer background_per_view; /* 0 or 1 */
  j3d_tensor background;           /* in, optional: f32 [views if background_per_view | features ? features : 3] */
  j3d_integer channels_last;       /* 0 or 1 */
  j3d_integer antialiasing;        /* 0 or 1 */
  double scale_modifier;           /* from 0 to 3.4028235e38 */
  double low_pass;                 /* from 0 to 3.4028235e38. The variance added on the screen */
  double near_plane;               /* from 0 to 3.4028235e38 */
  double far_plane;                /* from 0 to inf */
  double max_alpha;                /* from 0.01 to 0.99999994 */
  double radius_clip;              /* from 0 to 3.4028235e38. Drop Gaussians whose radii are all at most this */
  double tan_x;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  double tan_y;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  j3d_integer pair_capacity;       /* from 0 to 2147483647. Of a Gaussian and a bin of pixels under it */
  j3d_buffer state;                /* in. What the backward call reads */
  j3d_integer inria_gradients;     /* 0 or 1. Reproduce the errors in Inria's gradients */
  j3d_tensor grad_image;           /* in, optional: f32 [views if !inria_shapes, features ? features : 3 if !channels_last, height, width, features ? features : 3 if channels_last] */
  j3d_tensor grad_alpha_image;     /* in, optional, if alpha: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor grad_depth_image;     /* in, optional, if depth: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor grad_inverse_depth_image; /* in, optional, if inverse_depth: f32 [views if !inria_shapes, 1 if !channels_last, height, width, 1 if channels_last] */
  j3d_tensor grad_means;           /* out, optional: f32 [scenes if scenes, gaussians, 3] */
  j3d_tensor grad_scales;          /* out, optional, if !covariances: f32 [scenes if scenes, gaussians, 3] */
  j3d_tensor grad_quats;           /* out, optional, if !covariances: f32 [scenes if scenes, gaussians, 4] */
  j3d_tensor grad_covariances;     /* out, optional, if covariances: f32 [scenes if scenes, gaussians, 6] */
  j3d_tensor grad_opacities;       /* out, optional: f32 [scenes if scenes, gaussians | 1 if inria_shapes] */
  j3d_tensor grad_sh;              /* out, optional, if !features: f32 [scenes if scenes, gaussians | coefficients, 3] */
  j3d_tensor grad_sh_rest;         /* out, optional, if sh_rest: f32 [scenes if scenes, gaussians | more_coefficients, 3] */
  j3d_tensor grad_colors;          /* out, optional, if features: f32 [views if colors_per_view, scenes if scenes && !colors_per_view, gaussians, features] */
  j3d_tensor grad_cameras;         /* out, optional: f32 [views, 20]. Of each entry on its own, so the position does not follow the pose */
  j3d_tensor grad_means2d;         /* out, optional: f32 [views, gaussians, 2]. Of the centres on the screen */
  j3d_tensor grad_abs_means2d;     /* out, optional, if absolute_gradient: f32 [views, gaussians, 2]. The same, summing each pixel's absolute value */
  j3d_tensor grad_padded_means2d;  /* out, optional, if inria_shapes && !grad_means2d: f32 [gaussians, 3]. In place of `grad_means2d`, with a third column of zeros */
} j3d_splat_backward_call;
#define J3D_SPLAT_BACKWARD_CALL_INIT \
  {{sizeof(j3d_splat_backward_call), "splat_backward", J3D_NONE}, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, 0, 1, 0.3, 0.2, 3e38, 0.99, 0, 0, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* splat_harmonics_gradient: Where one camera sees the Gaussians, the gradient of all their harmonics follows from the constant one's. This reads neither them nor the state, so those may be freed first. The plan needs `backward`. */
typedef struct j3d_splat_harmonics_gradient_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 2147483647 */
  j3d_integer coefficients;        /* from 1 to 65536. Those above `sh_degree` get zero */
  j3d_tensor means;                /* in: f32 [gaussians, 3] */
  j3d_tensor cameras;              /* in: f32 [1, 20] */
  j3d_tensor grad_constant;        /* in: f32 [gaussians | 1, 3]. `grad_sh` of a `splat_backward` with `sh_rest` */
  j3d_tensor grad_sh;              /* out: f32 [gaussians | coefficients, 3] */
} j3d_splat_harmonics_gradient_call;
#define J3D_SPLAT_HARMONICS_GRADIENT_CALL_INIT \
  {{sizeof(j3d_splat_harmonics_gradient_call), "splat_harmonics_gradient", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* splat_describe: The Gaussians as each camera sees them, as in gsplat's `meta`. Dropped ones get zeros. */
typedef struct j3d_splat_describe_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 2147483647 */
  j3d_integer views;               /* extent, from 1 to 16777216 */
  j3d_integer scenes;              /* from 0 to 16777216. If not 0, a batch of so many, each seen by an equal run of the views */
  j3d_integer inria_shapes;        /* 0 or 1. One view with no axis for it, and opacities as a column */
  j3d_integer width;               /* from 1 to 32768 */
  j3d_integer height;              /* from 1 to 32768 */
  j3d_tensor means;                /* in: f32 [scenes if scenes, gaussians, 3] */
  j3d_tensor scales;               /* in, if !covariances: f32 [scenes if scenes, gaussians, 3]. Standard deviations */
  j3d_tensor quats;                /* in, if !covariances: f32 [scenes if scenes, gaussians, 4]. As w, x, y, z */
  j3d_tensor covariances;          /* in, optional: f32 [scenes if scenes, gaussians, 6]. As xx, xy, xz, yy, yz, zz */
  j3d_tensor opacities;            /* in: f32 [scenes if scenes, gaussians | 1 if inria_shapes] */
  j3d_integer coefficients;        /* extent, from 0 to 2147483647 */
  j3d_tensor sh;                   /* in, if !features: f32 [scenes if scenes, gaussians | coefficients, 3] */
  j3d_integer more_coefficients;   /* extent, from 0 to 2147483647 */
  j3d_tensor sh_rest;              /* in, optional, if !features: f32 [scenes if scenes, gaussians | more_coefficients, 3]. If `sh` has only the first */
  j3d_integer colors_per_view;     /* 0 or 1 */
  j3d_tensor colors;               /* in, if features: f32 [views if colors_per_view, scenes if scenes && !colors_per_view, gaussians, features] */
  j3d_tensor cameras;              /* in: f32 [views, 20]. Each is a j3d_splat_camera */
  j3d_integer background_per_view; /* 0 or 1 */
  j3d_tensor background;           /* in, optional: f32 [views if background_per_view | features ? features : 3] */
  j3d_integer channels_last;       /* 0 or 1 */
  j3d_integer antialiasing;        /* 0 or 1 */
  double scale_modifier;           /* from 0 to 3.4028235e38 */
  double low_pass;                 /* from 0 to 3.4028235e38. The variance added on the screen */
  double near_plane;               /* from 0 to 3.4028235e38 */
  double far_plane;                /* from 0 to inf */
  double max_alpha;                /* from 0.01 to 0.99999994 */
  double radius_clip;              /* from 0 to 3.4028235e38. Drop Gaussians whose radii are all at most this */
  double tan_x;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  double tan_y;                    /* from 0 to 3.4028235e38. As `tan_half_fov` in j3d_splat_args */
  j3d_tensor radii;                /* in: i32 [views if !inria_shapes, gaussians | 2 if convention == gsplat]. 0 if dropped */
  j3d_tensor means2d;              /* out, optional: f32 [views, gaussians, 2] */
  j3d_tensor depths;               /* out, optional: f32 [views, gaussians] */
  j3d_tensor conics;               /* out, optional: f32 [views, gaussians, 3] */
  j3d_tensor drawn_opacities;      /* out, optional: f32 [views, gaussians]. After antialiasing */
  j3d_tensor major_radii;          /* out, optional: i32 [views, gaussians]. Three deviations along the major axis, as in gsplat 1.4 */
  j3d_integer tile_size;           /* from 1 to 32768 */
  j3d_tensor tiles;                /* out, optional: i32 [views, gaussians]. Those under `radii`, or under `major_radii` if given */
} j3d_splat_describe_call;
#define J3D_SPLAT_DESCRIBE_CALL_INIT \
  {{sizeof(j3d_splat_describe_call), "splat_describe", J3D_NONE}, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, 0, 1, 0.3, 0.2, 3e38, 0.99, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 16, J3D_NONE}

/* splat_visible: Which means are between the near and the far plane. */
typedef struct j3d_splat_visible_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 2147483647 */
  j3d_integer views;               /* extent, from 1 to 16777216 */
  j3d_tensor means;                /* in: f32 [gaussians, 3] */
  j3d_tensor cameras;              /* in: f32 [views, 20]. Each is a j3d_splat_camera */
  double near_plane;               /* from 0 to 3.4028235e38 */
  double far_plane;                /* from 0 to inf */
  j3d_tensor visible;              /* out: u8 [views, gaussians] */
} j3d_splat_visible_call;
#define J3D_SPLAT_VISIBLE_CALL_INIT \
  {{sizeof(j3d_splat_visible_call), "splat_visible", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE, 0.2, 3e38, J3D_NONE}

/* splat_camera: Packs a camera from the matrices that Inria's rasterizer takes. They multiply columns unless transposed. */
typedef struct j3d_splat_camera_call {
  j3d_call head;
  j3d_integer gaussians;           /* from 0 to 2147483647. Only so that the call can share the plan of `splat` */
  j3d_integer width;               /* from 1 to 2147483647 */
  j3d_integer height;              /* from 1 to 2147483647 */
  j3d_tensor view;                 /* in: f32 [4, 4]. World to camera */
  j3d_tensor projection;           /* in: f32 [4, 4]. World to clip space */
  j3d_tensor position;             /* in: f32 [3] */
  j3d_integer view_is_transposed;  /* 0 or 1 */
  j3d_integer projection_is_transposed; /* 0 or 1 */
  j3d_reals tan_half_fov;          /* one number an axis, each from -inf to inf. Only checked */
  j3d_integer strict;              /* 0 or 1. Matrices of no pinhole make the camera NaN, which `splat` reports */
  j3d_tensor camera;               /* out: f32 [1, 20] */
  j3d_tensor misfit;               /* out, optional: i32. A j3d_splat_misfit */
} j3d_splat_camera_call;
#define J3D_SPLAT_CAMERA_CALL_INIT \
  {{sizeof(j3d_splat_camera_call), "splat_camera", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* splat_pinholes: Packs cameras from the matrices that gsplat takes. One with a skew or another last row gets NaN. */
typedef struct j3d_splat_pinholes_call {
  j3d_call head;
  j3d_integer gaussians;           /* from 0 to 2147483647. Only so that the call can share the plan of `splat` */
  j3d_integer views;               /* extent, from 1 to 16777216 */
  j3d_tensor viewmats;             /* in: f32 [views | 4, 4]. World to camera */
  j3d_tensor intrinsics;           /* in: f32 [views | 3, 3] */
  j3d_tensor cameras;              /* out: f32 [views, 20] */
} j3d_splat_pinholes_call;
#define J3D_SPLAT_PINHOLES_CALL_INIT \
  {{sizeof(j3d_splat_pinholes_call), "splat_pinholes", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
