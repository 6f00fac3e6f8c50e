#include "train/recipe.h"

#include <math.h>

#include "base/numbers.h"

static const Recipe CLASSIC = {
    .steps = 30000,
    .steps_a_degree = 1000,
    .max_gaussians = MOST_GAUSSIANS,
    .first_opacity = 0.1,
    .first_scale = 1,
    .rates = {[MEANS] = 1.6e-4,
              [LOG_SCALES] = 5e-3,
              [QUATS] = 1e-3,
              [LOGIT_OPACITIES] = 5e-2,
              [SH_CONSTANT] = 2.5e-3,
              [SH_REST] = 1.25e-4},
    .last_mean_rate = 1.6e-6,
    .last_share = 1,
    .refine_after = 500,
    .refine_before = 15000,
    .least_opacity = 0.005,
    .threshold = 2e-4,
    .split_scale = 0.01,
    .most_scale = 0.1,
    .prune_large_after = 3000,
    .steps_a_fade = 3000,
};

static Recipe mcmc(void) {
  Recipe recipe = CLASSIC;
  recipe.max_gaussians = 1000000;
  recipe.first_opacity = 0.5;
  recipe.first_scale = 0.1;
  recipe.refine_before = 25000;
  recipe.steps_a_fade = 0;
  recipe.relocates = true;
  recipe.penalty = 0.01;
  recipe.noise = 5e5;
  recipe.growth = 1.05;
  return recipe;
}

/* A short run cannot afford to recover from fading, and its colours and positions have further to go each
 * step. In its place, MCMC's penalties clear the haze that floats before views which it has not seen. */
static Recipe quick(int32_t steps, int64_t photos) {
  enum { STEPS_A_PHOTO = 60, LEAST_STEPS = 3000 };
  Recipe recipe = CLASSIC;
  recipe.steps =
      steps ? steps : (int32_t)min_i64(max_i64(STEPS_A_PHOTO * photos, LEAST_STEPS), CLASSIC.steps);
  recipe.steps_a_degree = (int32_t)round_up(ceil_div(recipe.steps, 14), ROUND);
  recipe.rates[MEANS] *= 2;
  recipe.last_mean_rate *= 2;
  recipe.rates[LOG_SCALES] *= 2;
  recipe.rates[QUATS] *= 2;
  recipe.rates[SH_CONSTANT] *= 2;
  recipe.rates[SH_REST] *= 2;
  recipe.last_share = 0.1;
  recipe.steps_visible_only = true;
  recipe.refine_after = recipe.steps / 25;
  recipe.refine_before = recipe.steps / 5 * 3;
  recipe.has_absolute_gradient = true;
  recipe.threshold = 8e-4;
  recipe.prune_large_after = recipe.steps;
  recipe.steps_a_fade = 0;
  recipe.penalty = mcmc().penalty;
  return recipe;
}

Recipe recipe_of(const j3d_train_desc *desc) {
  Recipe recipe = desc->strategy == J3D_TRAIN_QUICK  ? quick(desc->steps, desc->photo_count)
                  : desc->strategy == J3D_TRAIN_MCMC ? mcmc()
                                                     : CLASSIC;
  recipe.steps = desc->steps ? desc->steps : recipe.steps;
  recipe.max_gaussians = desc->max_gaussians ? desc->max_gaussians : recipe.max_gaussians;
  return recipe;
}

double recipe_rate(const Recipe *recipe, Part part, int32_t step) {
  const double first = recipe->rates[part];
  if (part == MEANS)
    return first * pow(recipe->last_mean_rate / first, (double)step / recipe->steps);
  const double settling = step - recipe->refine_before;
  return settling > 0 ? first * pow(recipe->last_share, settling / (recipe->steps - recipe->refine_before))
                      : first;
}
