/* What each strategy does, and when. Steps are counted from 0, and lengths are in units of the scene's
 * extent. */
#pragma once

#include <stdbool.h>

#include <jit3d/train.h>

/* The tensors that are trained. */
typedef enum { MEANS, LOG_SCALES, QUATS, LOGIT_OPACITIES, SH_CONSTANT, SH_REST, PARTS } Part;

/* The scene is refined, and the degree rises, only at multiples of this many steps. */
enum { ROUND = 100 };

enum { MOST_GAUSSIANS = 1 << 28 };

typedef struct {
  int32_t steps, steps_a_degree;
  int64_t max_gaussians;
  double first_opacity, first_scale; /* the second is a factor on the distance to a point's neighbours */
  double rates[PARTS], last_mean_rate;
  double last_share; /* of the other rates, which fall to it once refining has ended */
  double penalty;    /* in the loss, on the mean opacity and the mean scale */
  bool steps_visible_only;

  int32_t refine_after, refine_before;
  double least_opacity;

  /* For cloning and splitting. */
  bool has_absolute_gradient;
  double threshold, split_scale, most_scale;
  int32_t prune_large_after, steps_a_fade; /* the second is 0 for none */

  /* For MCMC. */
  bool relocates;
  double noise, growth;
} Recipe;

Recipe recipe_of(const j3d_train_desc *desc);

double recipe_rate(const Recipe *recipe, Part part, int32_t step);
