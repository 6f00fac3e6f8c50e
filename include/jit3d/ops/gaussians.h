/* Generated from the declaration of gaussians. Do not edit. */
#ifndef J3D_GAUSSIANS_DECLARATION_H
#define J3D_GAUSSIANS_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_gaussians_problem {
  j3d_integer unused;
} j3d_gaussians_problem;

/* gaussian_covariances: R S S' R', for the rotation R of a quaternion and the diagonal S of the scales. */
typedef struct j3d_gaussian_covariances_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1. Give precision matrices */
  j3d_integer triangle;            /* 0 or 1. Give only xx, xy, xz, yy, yz, zz */
  j3d_tensor quats;                /* in: f32 [gaussians, 4]. As w, x, y, z, of any length */
  j3d_tensor scales;               /* in: f32 [gaussians, 3] */
  j3d_tensor matrices;             /* out: f32 [gaussians | triangle ? 6 : 3, 3 if !triangle] */
} j3d_gaussian_covariances_call;
#define J3D_GAUSSIAN_COVARIANCES_CALL_INIT \
  {{sizeof(j3d_gaussian_covariances_call), "gaussian_covariances", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* gaussian_covariances_backward: The gradient on the matrices need not be symmetric. */
typedef struct j3d_gaussian_covariances_backward_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1. Give precision matrices */
  j3d_integer triangle;            /* 0 or 1. Give only xx, xy, xz, yy, yz, zz */
  j3d_tensor quats;                /* in: f32 [gaussians, 4]. As w, x, y, z, of any length */
  j3d_tensor scales;               /* in: f32 [gaussians, 3] */
  j3d_tensor grad_matrices;        /* in: f32 [gaussians | triangle ? 6 : 3, 3 if !triangle] */
  j3d_tensor grad_quats;           /* out: f32 [gaussians, 4] */
  j3d_tensor grad_scales;          /* out: f32 [gaussians, 3] */
} j3d_gaussian_covariances_backward_call;
#define J3D_GAUSSIAN_COVARIANCES_BACKWARD_CALL_INIT \
  {{sizeof(j3d_gaussian_covariances_backward_call), "gaussian_covariances_backward", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* harmonics: Sums real spherical harmonics in each row's direction. Nothing is added to the sum, and it is not clamped. */
typedef struct j3d_harmonics_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer degree;              /* from 0 to 4 */
  j3d_integer terms;               /* extent, from 1 to 65536. At least (degree + 1)^2 */
  j3d_tensor directions;           /* in: f32 [gaussians, 3]. Of any length */
  j3d_tensor coefficients;         /* in: f32 [gaussians | terms, 3] */
  j3d_tensor mask;                 /* in, optional: u8 [gaussians]. Rows where it is 0 give 0 */
  j3d_tensor colors;               /* out: f32 [gaussians, 3] */
} j3d_harmonics_call;
#define J3D_HARMONICS_CALL_INIT \
  {{sizeof(j3d_harmonics_call), "harmonics", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* harmonics_backward: Coefficients above the degree get zero. */
typedef struct j3d_harmonics_backward_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer degree;              /* from 0 to 4 */
  j3d_integer terms;               /* extent, from 1 to 65536. At least (degree + 1)^2 */
  j3d_tensor directions;           /* in: f32 [gaussians, 3]. Of any length */
  j3d_tensor coefficients;         /* in: f32 [gaussians | terms, 3] */
  j3d_tensor mask;                 /* in, optional: u8 [gaussians]. Rows where it is 0 give 0 */
  j3d_tensor grad_colors;          /* in: f32 [gaussians, 3] */
  j3d_tensor grad_directions;      /* out, optional: f32 [gaussians, 3] */
  j3d_tensor grad_coefficients;    /* out, optional: f32 [gaussians | terms, 3] */
} j3d_harmonics_backward_call;
#define J3D_HARMONICS_BACKWARD_CALL_INIT \
  {{sizeof(j3d_harmonics_backward_call), "harmonics_backward", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* mcmc_relocation: The opacity and scales at which several copies of a Gaussian look like the one. */
typedef struct j3d_mcmc_relocation_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_tensor opacities;            /* in: f32 [gaussians] */
  j3d_tensor scales;               /* in: f32 [gaussians, 3] */
  j3d_tensor ratios;               /* in: i32 [gaussians]. The copies, which count as 1 to 51 */
  double least_opacity;            /* from 0 to 0.5. New opacities are raised to it before the scales are found */
  j3d_tensor new_opacities;        /* out: f32 [gaussians] */
  j3d_tensor new_scales;           /* out: f32 [gaussians, 3] */
} j3d_mcmc_relocation_call;
#define J3D_MCMC_RELOCATION_CALL_INIT \
  {{sizeof(j3d_mcmc_relocation_call), "mcmc_relocation", J3D_NONE}, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* mcmc_noise: Moves each faint Gaussian by its covariance times a standard normal vector. */
typedef struct j3d_mcmc_noise_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_tensor means;                /* in and out: f32 [gaussians, 3] */
  j3d_tensor log_scales;           /* in: f32 [gaussians, 3] */
  j3d_tensor quats;                /* in: f32 [gaussians, 4]. As w, x, y, z, of any length */
  j3d_tensor logit_opacities;      /* in: f32 [gaussians] */
  double strength;                 /* from 0 to 3.4028235e38 */
  j3d_tensor rate;                 /* in, optional: f32. A factor on `strength` */
  double threshold;                /* from 0 to 1. The opacity that gets half the strength */
  double steepness;                /* from 0 to 3.4028235e38 */
  j3d_tensor normals;              /* in, optional: f32 [gaussians, 3]. Without these they are drawn */
  j3d_integer seed;                /* from 0 to 2147483647 */
  j3d_tensor device_step;          /* in, optional: i32. Each has other draws */
  j3d_tensor skip;                 /* in, optional: i32. Unless this is 0, nothing changes */
} j3d_mcmc_noise_call;
#define J3D_MCMC_NOISE_CALL_INIT \
  {{sizeof(j3d_mcmc_noise_call), "mcmc_noise", J3D_NONE}, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0.005, 100, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* neighbour_scales: First scales, from each point's three nearest others, or as many as it has. */
typedef struct j3d_neighbour_scales_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_tensor squared_distances;    /* in: f32 [gaussians, 4]. From `knn` among the points, so the first is its own */
  double factor;                   /* from 1e-30 to 1e30. On the scales */
  j3d_tensor mean_squares;         /* out: f32 [gaussians] */
  j3d_tensor log_scales;           /* out, optional: f32 [gaussians, 3]. Of the root of a mean square that is raised to 1e-7 */
} j3d_neighbour_scales_call;
#define J3D_NEIGHBOUR_SCALES_CALL_INIT \
  {{sizeof(j3d_neighbour_scales_call), "neighbour_scales", J3D_NONE}, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE}

#endif
