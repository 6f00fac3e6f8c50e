/* The rasterizer's static parameters, and the templates that they specialise. */
#include <string.h>

#include "ops/splat/splat.h"

j3d_status splat_check_problem(const j3d_splat_problem *problem) {
  enum { MAX_ABSOLUTE_FEATURES = 128 };
  const int features = (int)problem->features;
  REQUIRE(!features || !problem->sh_degree,
          "`features` is %d and `sh_degree` is %d, but colours come from one or the other", features,
          (int)problem->sh_degree);
  REQUIRE(!problem->fast || !problem->backward, "`fast` approximates the image, so it excludes `backward`");
  REQUIRE(!problem->absolute_gradient || problem->backward, "`absolute_gradient` needs `backward`");
  REQUIRE(!problem->absolute_gradient || features <= MAX_ABSOLUTE_FEATURES,
          "`absolute_gradient` takes at most %d features, not %d", MAX_ABSOLUTE_FEATURES, features);
  REQUIRE(problem->camera_model == J3D_SPLAT_PINHOLE || problem->convention == J3D_SPLAT_GSPLAT,
          "a `camera_model` other than the pinhole needs gsplat's convention");
  return J3D_OK;
}

/* A template is told only what it depends on, so that problems and variants share binaries. */
#define PATCHES " BIN_WIDTH BIN_HEIGHT PATCH_WIDTH PIXELS "
#define CHANNELS " FEATURES DEPTH INVERSE_DEPTH "
#define WALK PATCHES CHANNELS " ALPHA BATCH "
#define WALK_BACK WALK " ABSOLUTE GROUP HOLD PASS "

static const struct {
  const char *name, *parameters;
} TEMPLATES[PART_COUNT] = {
    [BLEND_BACKWARD] = {"splat/blend_backward", WALK_BACK},
    [PROJECT_BACKWARD] = {"splat/project_backward", CHANNELS " GSPLAT CAMERA_MODEL SH_DEGREE ABSOLUTE "},
    [ADD_INTEGERS] = {"splat/blend_backward", WALK_BACK},
    [BLEND] = {"splat/blend", WALK " FAST BACKWARD "},
    [PROJECT] = {"splat/project", PATCHES " FEATURES GSPLAT CAMERA_MODEL SH_DEGREE PROJECT_THREADS "},
    [BINS] = {"splat/bins", ""},
    [SORT] = {"splat/sort", " SORT_KEYS "},
    [SORT_LONG] = {"splat/sort_long", " SORT_KEYS "},
    [DESCRIBE] = {"splat/describe", " GSPLAT CAMERA_MODEL "},
    [CAMERA] = {"splat/camera", ""},
};

static bool uses(const j3d_splat_problem *problem, SplatPart part) {
  if (part == DESCRIBE)
    return problem->convention == J3D_SPLAT_GSPLAT;
  return part == ADD_INTEGERS ? adds_integers(problem) : part >= BLEND || problem->backward;
}

static j3d_status make_request(SplatPart part, const Params *all, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", TEMPLATES[part].name);
  for (const Param *param = all->items; param < all->items + all->count; param++) {
    char word[WORD_BYTES + 2];
    FORMAT(word, " %s ", param->name);
    if (strstr(TEMPLATES[part].parameters, word))
      TRY(params_set(&request->params, param->name, param->value));
  }
  return J3D_OK;
}

j3d_status splat_requests(const Problem *problem, const Variant *variant, Request *requests, int *count) {
  const j3d_splat_problem *fields = (const j3d_splat_problem *)problem->values;
  Request all = variant->request;
  TRY(splat_check_problem(fields));
  TRY(problem_add_parameters(problem, &all));
  TRY(params_add(&all.params, "GSPLAT=%d", fields->convention == J3D_SPLAT_GSPLAT));
  TRY(params_set_number(&all.params, "CAMERA_MODEL", fields->camera_model));
  *count = 0;
  for (SplatPart part = 0; part < PART_COUNT; part++) {
    TRY(params_set_number(&all.params, "PASS", part == ADD_INTEGERS ? 2 : adds_integers(fields)));
    if (uses(fields, part))
      TRY(make_request(part, &all.params, &requests[(*count)++]));
  }
  return J3D_OK;
}

const Module *splat_module(const j3d_run *run, SplatPart part) {
  int index = 0;
  for (SplatPart earlier = 0; earlier < part; earlier++)
    index += uses(run->problem, earlier);
  return run_modules(run)[index];
}
