/* Writing network files for the tests. JSON is given with single quotes. */
#pragma once

#include <jansson.h>

#include "tests/support/support.h"

typedef struct {
  json_t *description, *header;
  Text data;
  Random random;
  j3d_dtype dtype; /* of the layers' weights */
} Draft;

json_t *json_of(const char *format, ...) PRINTF_LIKE(1);

Draft draft_open(j3d_dtype dtype, const char *sizes, const char *inputs);
/* KITTI's `points` as `coords` and f16 `means` [voxels, 4], in a grid of 4 x 40 x 36. It has a size `down`.
 */
Draft draft_open_on_scan(void);

/* Uniform from `least` to `most`. Gives the name. */
const char *draft_weight(Draft *draft, const char *name, j3d_dtype dtype, const char *shape, double least,
                         double most);

/* A node that writes one `output`, which has its name. `in` and `with` lack their braces. */
const char *draft_node(Draft *draft, const char *name, const char *op, const char *in, const char *with);
/* The same with the outputs spelled out. */
void draft_node_with(Draft *draft, const char *name, const char *op, const char *in, const char *out,
                     const char *with);

/* Random layers. A convolution's kernel has three equal axes. */
const char *draft_conv(Draft *draft, const char *name, const char *map, const char *input, int kernel, int in,
                       int out, const char *with);
const char *draft_linear(Draft *draft, const char *name, const char *input, int in, int out);
const char *draft_norm(Draft *draft, const char *input, int channels);
const char *draft_relu(Draft *draft, const char *input);

/* The values, with spaces between. */
void draft_outputs(Draft *draft, const char *values);

/* The file's bytes, which last as long as the test. The second also frees the draft. */
Text draft_bytes(const Draft *draft);
Text draft_close(Draft *draft);

/* A U-Net of two levels on `features` [sites, 8] and `coords`, in a grid of 6 x 8 x 8. */
Text unet_file(j3d_dtype dtype);

/* From KITTI's points to a small BEV image, as tests/fixtures/network-version-1.safetensors has it. */
Text detector_file(void);
