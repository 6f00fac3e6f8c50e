/* Looking into the engine, warming and tuning: what the jit3d command is built from.
 * Template names, variant texts and their parameters may change between releases. */
#ifndef JIT3D_TOOLING_H
#define JIT3D_TOOLING_H

#include "op.h"

/* ---- Templates ---- */

J3D_API j3d_status j3d_templates(j3d_text_visitor visit, void *user);

/* A template's source for the context's target, in one visit. `parameters` is "NAME=VALUE ...". */
J3D_API j3d_status j3d_emit(j3d_context *context, const char *name, const char *parameters,
                            j3d_text_visitor visit, void *user);

/* Puts that source's binary in the cache, unless this compiler's is there or in the shipped cache. Needs no
 * device. */
J3D_API j3d_status j3d_compile_template(j3d_context *context, const char *name, const char *parameters);

/* ---- Problems and manifests ---- */

/* The largest size that shares a winner with this one. */
J3D_API int64_t j3d_bucket_size(int64_t size);

typedef struct j3d_manifest j3d_manifest;

J3D_API j3d_status j3d_manifest_load(const char *path, j3d_manifest **manifest);
J3D_API void j3d_manifest_destroy(j3d_manifest *manifest);
/* The manifest's problems, lists expanded. They live as long as the manifest. */
J3D_API j3d_status j3d_manifest_problems(const j3d_manifest *manifest, const j3d_problem **problems,
                                         size_t *count);

/* ---- Variants ---- */

typedef enum j3d_variant_set {
  J3D_VARIANTS_DEFAULT = 1,   /* the target's default at the problem's size */
  J3D_VARIANTS_REACHABLE = 2, /* all that a plan may load on this target at any size, but for full tuning */
  J3D_VARIANTS_LIKELY = 3,    /* the default, the known winners and the short list at the problem's size */
  J3D_VARIANTS_ALL = 4        /* those, in that order, and then the rest of the search space */
} j3d_variant_set;

J3D_API j3d_status j3d_variants(j3d_context *context, const j3d_problem *problem, j3d_variant_set set,
                                j3d_text_visitor visit, void *user);

/* As j3d_text_visitor, for a template as j3d_emit takes it. */
typedef j3d_status (*j3d_template_visitor)(void *user, const char *name, const char *parameters);

/* Visits each template that a variant launches. Variants share many of them. */
J3D_API j3d_status j3d_variant_templates(j3d_context *context, const j3d_problem *problem,
                                         const char *variant, j3d_template_visitor visit, void *user);

/* j3d_compile_template for each of a variant's kernels, so those of another compiler are rebuilt.
 * J3D_ERROR_UNSUPPORTED means that the compiler is too old for this variant. */
J3D_API j3d_status j3d_compile(j3d_context *context, const j3d_problem *problem, const char *variant);

/* ---- Cases ---- */

/* A job that an operation's declaration lists: operators, sizes and generated inputs. */
typedef struct j3d_case {
  const char *set; /* "test", "bench", or "tune" for the one that the tuner uses */
  const char *name;
  j3d_problem problem; /* its fields and size may be changed, to run the job on another problem */
} j3d_case;

/* As j3d_text_visitor. */
typedef j3d_status (*j3d_case_visitor)(void *user, const j3d_case *each);

/* Visits the cases of every operation in one set. */
J3D_API j3d_status j3d_cases(const char *set, j3d_case_visitor visit, void *user);

typedef struct j3d_timing {
  double run_us;
  double prepare_us; /* work that calls share, such as ordering a map's rows */
} j3d_timing;

typedef struct j3d_case_options {
  size_t size;
  const char *variant; /* Default: the one that a plan would take, with no tuning */
  int32_t padded;      /* rows are unaligned, and have gaps between them that must stay as they are */
  int32_t in_graph;    /* run from a captured graph */
  j3d_timing *timing;  /* out, optional */
} j3d_case_options;

/* Runs a case on poisoned memory. J3D_ERROR_MISMATCH if a result differs from the reference's. */
J3D_API j3d_status j3d_case_run(j3d_context *context, const j3d_case *which, const j3d_case_options *options);

/* ---- Tuning ---- */

/* A sample input on the device, with the default variant's output, checked against a float64 reference.
 * One thread at a time may use it. Destroy it before its context. */
typedef struct j3d_tuner j3d_tuner;

/* The user's own input, to tune on in place of a generated one. Its tensors are in host memory. Leave all
 * zero those that you lack: each operation reads its own, and makes up the values that do not affect its
 * speed. */
typedef struct j3d_tuning_data {
  size_t size;

  /* conv, conv_backward: i32 [sites, 1 + dims] with the sample first, or [sites, dims]. None is negative. */
  j3d_tensor coords;

  /* fps: f32 or f64 [clouds * points, at least dims]. */
  j3d_tensor points;
  int64_t clouds; /* Default: 1 */

  /* bev: i32 [points, 4], as the `coords` of j3d_bev_source. */
  j3d_tensor cells;
  int32_t grid[4]; /* batch, z, x, y */

  /* splat: f32, as in j3d_splat_args. Harmonics that `sh` lacks are zero. */
  j3d_tensor means, scales, quats, opacities, sh;
  j3d_tensor camera;     /* f32 [1, 20], a j3d_splat_camera. Default: one that frames the scene */
  int32_t width, height; /* of that camera's image */
} j3d_tuning_data;

/* The size that the data gives the problem, or J3D_ERROR_UNSUPPORTED if it does not suit it. */
J3D_API j3d_status j3d_tuning_data_size(const j3d_problem *problem, const j3d_tuning_data *data,
                                        int64_t *size);

/* On a generated input of the problem's size. */
J3D_API j3d_status j3d_tuner_create(j3d_context *context, const j3d_problem *problem, j3d_tuner **tuner);
/* On a copy of the data, whatever the problem's size. */
J3D_API j3d_status j3d_tuner_create_on(j3d_context *context, const j3d_problem *problem,
                                       const j3d_tuning_data *data, j3d_tuner **tuner);
J3D_API void j3d_tuner_destroy(j3d_tuner *tuner);

/* Times a variant, unless its output differs from the default's: that is J3D_ERROR_MISMATCH. */
J3D_API j3d_status j3d_tuner_try(j3d_tuner *tuner, const char *variant, j3d_timing *timing);

typedef enum j3d_winner_flags {
  J3D_WINNER_PROVISIONAL = 1, /* of a search that was cut short: lookup prefers a final winner */
  J3D_WINNER_OWN_DATA = 2     /* timed on the user's data, as its provenance will say */
} j3d_winner_flags;

/* Stores a winner for the context's device. `flags` is a sum of j3d_winner_flags. */
J3D_API j3d_status j3d_winner_store(j3d_context *context, const j3d_problem *problem, const char *variant,
                                    const j3d_timing *timing, uint32_t flags);

typedef enum j3d_tuned {
  J3D_UNTUNED = 0,
  J3D_TUNED = 1, /* the cache has a final winner for this problem and device, measured on today's template */
  J3D_NOTHING_TO_TUNE = 2
} j3d_tuned;

/* Gives a j3d_tuned. */
J3D_API j3d_status j3d_is_tuned(j3d_context *context, const j3d_problem *problem, int32_t *tuned);

#endif
