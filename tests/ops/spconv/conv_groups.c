/* Layers whose channels are in groups, through the typed calls. */
#include <math.h>

#include "reference/values.h"
#include "tests/ops/spconv/layers.h"

/* With gradients and repeated sites. Any other kind than submanifold has a stride of 2. */
static ConvCase grouped(ConvCase layer, int groups, j3d_map_kind kind, Random *random) {
  layer.groups = groups;
  layer.kind = kind;
  layer.backward = true;
  for (int axis = 0; kind != J3D_SUBMANIFOLD && axis < layer.sites.dims; axis++) {
    layer.stride[axis] = 2;
    layer.padding[axis] = 1;
  }
  repeat_sites(&layer.sites, random);
  randomise_layer(&layer, random);
  return layer;
}

/* It has the binaries of the declared cases. */
static ConvCase of_48_channels(int groups, j3d_map_kind kind, Random *random) {
  return grouped(random_layer(random, J3D_F16, 48, 48, "3x3x3", 70), groups, kind, random);
}

ON_EVERY_MACHINE(groups, of_every_kind) {
  Random random = {1};
  for (int i = 0; i < 8; i++) {
    const j3d_map_kind kind = i % 4 == 0 ? J3D_SUBMANIFOLD : i % 4 == 2 ? J3D_TRANSPOSED : J3D_REGULAR;
    ConvCase layer = of_48_channels(i < 4 ? 48 : 2, kind, &random);
    layer.inverse = i % 4 == 3;
    randomise_layer(&layer, &random);
    conv_verify(&layer, NULL);
  }
}

ON_GPU_AND_HOST(groups, keep_a_value_that_is_not_finite_to_themselves) {
  Random random = {2};
  for (int groups = 2; groups <= 48; groups *= 24) {
    const ConvCase layer = of_48_channels(groups, J3D_SUBMANIFOLD, &random);
    for (int64_t row = 0; row < layer.sites.count; row++)
      value_store(J3D_F16, layer.input, row * 48 + 24, NAN);
    const ConvRun run = conv_set_up(&layer, NULL);
    const void *output = conv_execute(&run);
    for (int64_t i = 0; i < layer.sites.count * 48; i++)
      cr_assert_eq(!!isnan(value_load(J3D_F16, output, i)), i % 48 >= 24 && i % 48 < 24 + 48 / groups);
  }
}

ON_GPU_AND_HOST(groups, must_divide_the_channels) {
  Random random = {3};
  const ConvCase layer = random_layer(&random, J3D_F16, 12, 18, "3x3x3", 10);
  j3d_conv_desc desc = conv_desc(&layer, NULL);
  j3d_conv_plan *plan;
  desc.groups = 4;
  REFUSED(j3d_conv_plan_create(context, &desc, &plan), "must divide both the 12 input and the 18 output");
  desc.groups = -1;
  REFUSED(j3d_conv_plan_create(context, &desc, &plan), "`groups` is -1");
}

ON_EVERY_MACHINE(variants, of_groups_of_any_width) {
  static const struct {
    j3d_dtype dtype;
    int in, out, groups;
    const char *kernel;
  } CASES[] = {{J3D_F16, 5, 5, 5, "3x3x3"},   {J3D_BF16, 20, 60, 20, "5x5x5"}, {J3D_F32, 132, 66, 66, "3x3"},
               {J3D_F16, 24, 40, 8, "1x1x1"}, {J3D_F16, 2, 80, 2, "3"},        {J3D_BF16, 32, 32, 4, "3x3x3"},
               {J3D_F32, 27, 51, 3, "3x3x3"}, {J3D_F16, 140, 132, 2, "3x3"}};
  Random random = {4};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const ConvCase layer =
        grouped(random_layer(&random, CASES[i].dtype, CASES[i].in, CASES[i].out, CASES[i].kernel, 150),
                CASES[i].groups, J3D_SUBMANIFOLD, &random);
    conv_verify(&layer, NULL);
  }
}
