/* What the self-test checks, and on which variants. */
#include <stdio.h>
#include <string.h>

#include "cli/selftest/check.h"

#define CHECK(label, function, operation, parameters, size, ...)                                             \
  { .name = (label), .run = (function), .problem = {operation, parameters, size}, __VA_ARGS__ }

#define CONV(dtype, of_kind, channels, size)                                                                 \
  CHECK("conv/" dtype "/" of_kind, check_convolution, "conv", "dtype=" dtype " in_channels=" #channels,      \
        size, .kind = (of_kind))
#define CONV_ON_COMMON_KINDS(dtype) CONV(dtype, "portable", 64, 1000), CONV(dtype, "mma", 64, 1000)
#define CONV_ON_EVERY_KIND(dtype)                                                                            \
  CONV_ON_COMMON_KINDS(dtype), CONV(dtype, "resident", 16, 1000), CONV(dtype, "wgmma", 64, 1000),            \
      CONV(dtype, "persistent", 64, 50000)

const Check CHECKS[] = {
    CHECK("fps/block", check_sampling, "fps", "dtype=f32", 1000, .kind = "block"),
    CHECK("fps/cluster", check_sampling, "fps", "dtype=f32 few_samples=1", 5000, .kind = "cluster"),
    CHECK("fps/rounds", check_sampling, "fps", "dtype=f32", 5000, .kind = "rounds"),

    CHECK("splat/forward", check_rasterizer, "splat", "sh_degree=2", 4000),
    CHECK("splat/backward", check_rasterizer, "splat", "sh_degree=3 backward=1", 4000),
    CHECK("splat/gsplat-large", check_rasterizer, "splat", "convention=gsplat sh_degree=1 backward=1",
          1000000),

    CHECK("bev/plain/f32", check_bev, "bev", "dtype=f32 channels=80", 5000),
    CHECK("bev/plain/f16", check_bev, "bev", "dtype=f16 channels=80 channels_first=1", 5000),
    CHECK("bev/fused/f32", check_bev, "bev_fused", "dtype=f32 channels=80", 5000),
    CHECK("bev/fused/f16", check_bev, "bev_fused", "dtype=f16 channels=80 channels_first=1", 5000),

    CONV_ON_EVERY_KIND("f16"),
    CONV_ON_EVERY_KIND("bf16"),
    CONV_ON_EVERY_KIND("tf32"),
    CONV_ON_COMMON_KINDS("f32"),
    CHECK("conv/f16/odd-width", check_convolution, "conv", "dtype=f16 in_channels=19", 1000),
    CHECK("conv/f16/large", check_convolution, "conv", "dtype=f16 in_channels=128", 125000),
    CHECK("conv/strided", check_convolution, "conv", "dtype=f16 in_channels=16", 1000, .twists = STRIDED),
    CHECK("conv/transposed", check_convolution, "conv", "dtype=f16 in_channels=16", 1000,
          .twists = TRANSPOSED),

    CHECK("pool/max", check_pooling, "pool", "dtype=f16 channels=24 mode=max", 0, .twists = STRIDED),
    CHECK("pool/average", check_pooling, "pool", "dtype=f32 channels=24 mode=average", 0),
    CHECK("pool/global", check_global_maximum, "global_pool", "dtype=f32 channels=24", 0),
    CHECK("sparse/dense", check_dense_conversion, "dense", "dtype=f32 channels=24", 0),
    CHECK("sparse/add", check_addition, "sparse_add", "dtype=f32 channels=24", 0),
    CHECK("voxelize", check_voxelizer, "voxelize", "dtype=f16", 0),

    CHECK("graph/conv", check_convolution, "conv", "dtype=f16 in_channels=16", 1000,
          .twists = STRIDED | IN_A_GRAPH),
    CHECK("graph/fps", check_sampling, "fps", "dtype=f32", 5000, .kind = "rounds", .twists = IN_A_GRAPH),
};
const int CHECK_COUNT = COUNT_OF(CHECKS);

typedef struct {
  const char *kind;
  char *found;
} Search;

static j3d_status take_first_of_kind(void *user, const char *variant) {
  const Search *search = user;
  const size_t length = strcspn(variant, " ");
  const bool suits =
      !search->kind || (strlen(search->kind) == length && strncmp(variant, search->kind, length) == 0);
  if (suits && !*search->found)
    snprintf(search->found, VARIANT_BYTES, "%s", variant);
  return J3D_OK;
}

static bool find_variant(j3d_context *context, const j3d_problem *problem, Search search) {
  return ok(j3d_variants(context, problem, J3D_VARIANTS_DEFAULT, take_first_of_kind, &search)) &&
         (*search.found || ok(j3d_variants(context, problem, J3D_VARIANTS_ALL, take_first_of_kind, &search)));
}

bool check_choose_variants(const Check *check, j3d_context *context, CheckVariants *variants) {
  *variants = (CheckVariants){0};
  if (!find_variant(context, &check->problem, (Search){check->kind, variants->texts[0]}))
    return false;
  if (check->run != check_convolution || !*variants->texts[0])
    return true;
  /* Some kinds have no weight gradient of their own. */
  j3d_problem backward = check->problem;
  backward.operation = "conv_backward";
  return find_variant(context, &backward, (Search){check->kind, variants->texts[1]}) &&
         find_variant(context, &backward, (Search){NULL, variants->texts[1]});
}
