/* Looking into the engine, warming and tuning: what the jit3d command is built from.
 * Template names, variant texts and their parameters may change between releases. */
#ifndef JIT3D_TOOLING_H
#define JIT3D_TOOLING_H

#include "core.h"

/* Receives one text, valid during the call. Any status but J3D_OK ends the listing and is returned. */
typedef j3d_status (*j3d_text_visitor)(void *user, const char *text);

/* ---- Templates ---- */

J3D_API j3d_status j3d_templates(j3d_text_visitor visit, void *user);

/* The source of a template for the context's target. `parameters` is "NAME=VALUE ...". */
J3D_API j3d_status j3d_emit(j3d_context *context, const char *name, const char *parameters,
                            j3d_text_visitor visit, void *user);

/* ---- Problems and manifests ---- */

typedef struct j3d_problem {
  const char *operation;  /* such as "conv" */
  const char *parameters; /* such as "dtype=f16 in_channels=64" */
  int64_t size;           /* sites or points; 0 for the operation's typical size */
} j3d_problem;

typedef struct j3d_manifest j3d_manifest;

J3D_API j3d_status j3d_manifest_load(const char *path, j3d_manifest **manifest);
J3D_API void j3d_manifest_destroy(j3d_manifest *manifest);
/* The manifest's problems, lists expanded. They live as long as the manifest. */
J3D_API j3d_status j3d_manifest_problems(const j3d_manifest *manifest, const j3d_problem **problems,
                                         size_t *count);

/* ---- Variants ---- */

typedef enum j3d_variant_set {
  J3D_VARIANTS_DEFAULT = 1, /* the target's default at the problem's size */
  J3D_VARIANTS_REACHABLE =
      2,               /* all that planning may load on this target at any size, short of full tuning */
  J3D_VARIANTS_ALL = 3 /* the search space at the problem's size: the default first */
} j3d_variant_set;

J3D_API j3d_status j3d_variants(j3d_context *context, const j3d_problem *problem, j3d_variant_set set,
                                j3d_text_visitor visit, void *user);

/* Puts a variant's kernels in the cache, rebuilding those made by another compiler. Needs no device.
 * J3D_ERROR_UNSUPPORTED means that the compiler is too old for this variant. */
J3D_API j3d_status j3d_compile(j3d_context *context, const j3d_problem *problem, const char *variant);

/* ---- Tuning ---- */

/* A sample input on the device, with the default variant's output, checked against a float64 reference. */
typedef struct j3d_tuner j3d_tuner;

typedef struct j3d_timing {
  double run_us;
  double prepare_us; /* work that calls share, such as ordering a map's rows */
} j3d_timing;

J3D_API j3d_status j3d_tuner_create(j3d_context *context, const j3d_problem *problem, j3d_tuner **tuner);
J3D_API void j3d_tuner_destroy(j3d_tuner *tuner);

/* Times a variant, unless its output differs from the default's: that is J3D_ERROR_MISMATCH. */
J3D_API j3d_status j3d_tuner_try(j3d_tuner *tuner, const char *variant, j3d_timing *timing);

/* Stores a winner for the context's device. Lookup prefers a final one to a provisional one. */
J3D_API j3d_status j3d_winner_store(j3d_context *context, const j3d_problem *problem, const char *variant,
                                    const j3d_timing *timing, int provisional);

/* Whether the cache has a final winner for this problem and device, measured on today's template,
 * or the operation has nothing to tune. */
J3D_API j3d_status j3d_is_tuned(j3d_context *context, const j3d_problem *problem, int *tuned);

#endif
