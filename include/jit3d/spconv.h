/* Sparse convolution and pooling. A map links input sites to output sites; build it from the coordinates
 * once, then run any number of layers on it. docs/spconv.md has the geometry.
 *
 * Creating a plan may compile and tune. Plans are immutable: any threads and streams may share one. The calls
 * that take a stream only queue work, unless they say otherwise, so they can be captured in a graph. */
#ifndef JIT3D_SPCONV_H
#define JIT3D_SPCONV_H

#include "core.h"

#define J3D_MAX_DIMS 4

/* ---- Maps ---- */

typedef struct j3d_map_plan j3d_map_plan;

/* Describes the contents of a map buffer. It owns nothing and needs no clean-up. */
typedef struct j3d_map {
  uint64_t opaque[64];
} j3d_map;

/* On each axis, input i feeds output o through tap t when: */
typedef enum j3d_map_kind {
  J3D_SUBMANIFOLD = 0, /* i = o + (t - kernel / 2) * dilation; the outputs are the input sites, row for row */
  J3D_REGULAR = 1,     /* i = o * stride - padding + t * dilation */
  J3D_TRANSPOSED = 2   /* o = i * stride - padding + t * dilation */
} j3d_map_kind;

typedef struct j3d_map_desc {
  size_t size;
  int32_t dims;                   /* 1 to 4 */
  int32_t kernel[J3D_MAX_DIMS];   /* up to 4095 taps in all; odd sizes for a submanifold map */
  int32_t dilation[J3D_MAX_DIMS]; /* 0 means 1 */
  j3d_map_kind kind;
  int32_t stride[J3D_MAX_DIMS]; /* 0 means 1. A submanifold map ignores this and the padding */
  int32_t padding[J3D_MAX_DIMS];
  int32_t output_padding[J3D_MAX_DIMS]; /* added to a transposed map's output shape */
  int32_t inverse;                      /* leave room for inverse convolutions */
  int32_t backward;                     /* leave room for those and for gradients */
} j3d_map_desc;

J3D_API j3d_status j3d_map_plan_create(j3d_context *context, const j3d_map_desc *desc, j3d_map_plan **plan);
J3D_API void j3d_map_plan_destroy(j3d_map_plan *plan);

/* Both shapes have `dims` entries. An output axis with no cells is an error. */
J3D_API j3d_status j3d_map_output_shape(const j3d_map_plan *plan, const int32_t *shape, int32_t *out_shape);

/* The most outputs that `sites` inputs can reach, on any grid. Real data reaches far fewer. */
J3D_API j3d_status j3d_map_most_outputs(const j3d_map_plan *plan, int64_t sites, int64_t *outputs);

/* The size of a map buffer for these capacities. Each may be up to 2^28, and the most outputs up to 2^31. A
 * submanifold map ignores `outputs`. */
J3D_API j3d_status j3d_map_bytes(const j3d_map_plan *plan, int64_t sites, int64_t outputs, size_t *bytes);

typedef struct j3d_map_args {
  size_t size;
  j3d_tensor coords; /* in: i32 [sites, 1 + dims], the sample and then each axis; rows in any order */
  int32_t batch;     /* the number of samples */
  int32_t shape[J3D_MAX_DIMS];
  void *buffer; /* out: device memory, aligned to 16 bytes, to keep for as long as the map is used */
  size_t buffer_bytes;

  /* Only for regular and transposed maps. Together they are the `coords` of the next map. */
  j3d_tensor out_coords; /* out: i32 [outputs, 1 + dims], ordered by the first input row to reach each */
  int32_t *out_rows;     /* out: on the device, how many of those rows are in use */
} j3d_map_args;

/* Of several rows with the same coordinates, only the first is read, except that in a submanifold map each
 * reads itself. j3d_check reports a site outside the shape or batch, which is linked to no other, and outputs
 * beyond the capacity, which are dropped. */
J3D_API j3d_status j3d_map_build(const j3d_map_plan *plan, const j3d_map_args *args, j3d_stream stream,
                                 j3d_map *map);

/* Waits for the stream and gives the number of output sites. More than the capacity is J3D_ERROR_DATA, which
 * j3d_check reports too. A layer's tensors have as many rows as the map's coordinates; after this call, those
 * on its output side (both sides, if it is submanifold) have as many as are in use. Call it before preparing
 * the map. */
J3D_API j3d_status j3d_map_count_outputs(j3d_map *map, j3d_stream stream, int64_t *outputs);

/* ---- Convolution ---- */

typedef struct j3d_conv_plan j3d_conv_plan;

typedef struct j3d_conv_desc {
  size_t size;
  j3d_dtype dtype; /* f16, bf16 or f32, for every tensor */
  int32_t in_channels;
  int32_t out_channels;
  int32_t dims;
  int32_t kernel[J3D_MAX_DIMS];
  j3d_sizes sites;     /* of the layer's output */
  const char *variant; /* for experiments: run this one, as j3d_variants spells it */
  j3d_stream stream;   /* planning does not tune while this stream is capturing */

  int32_t tf32;     /* f32 products may keep only 10 bits of each operand's fraction */
  int32_t inverse;  /* go from a regular or transposed map's outputs to its inputs, through the same taps */
  int32_t backward; /* load what j3d_conv_backward needs too */
  int32_t unsorted; /* spare the map its sort: the layer is slower, which pays if few layers share the map */
  const char *input_gradient_variant, *weight_gradient_variant; /* as `variant` */
  int32_t
      forward_workspace; /* j3d_conv_forward will be given one: wide f16 and bf16 layers are then faster */
  int64_t groups; /* 0 means 1. Each group of the outputs reads its own group of the inputs, as in torch */
} j3d_conv_desc;

J3D_API j3d_status j3d_conv_plan_create(j3d_context *context, const j3d_conv_desc *desc,
                                        j3d_conv_plan **plan);
J3D_API void j3d_conv_plan_destroy(j3d_conv_plan *plan);

typedef enum j3d_conv_pass { J3D_FORWARD = 0, J3D_INPUT_GRADIENT = 1, J3D_WEIGHT_GRADIENT = 2 } j3d_conv_pass;

J3D_API j3d_status j3d_conv_plan_choice(const j3d_conv_plan *plan, j3d_conv_pass pass, int64_t sites,
                                        j3d_choice *choice);

/* Adds to the map what this plan's kernels want, such as a row order, unless it is there. Running a layer
 * does the same when it must. Call this after each j3d_map_build if several threads or streams are to share
 * the map, or if a graph uses a map that is built outside it. Such builds must keep the buffer, the
 * capacities and any counted size. */
J3D_API j3d_status j3d_conv_prepare(const j3d_conv_plan *plan, j3d_map *map, j3d_stream stream);

typedef enum j3d_activation {
  J3D_IDENTITY = 0,
  J3D_RELU = 1,
  J3D_LEAKY_RELU = 2,
  J3D_SIGMOID = 3
} j3d_activation;

/* An optional tensor is left all zero. The map's row counts apply: the tensors' `device_rows` are not read,
 * and rows past the count are not written. */
typedef struct j3d_conv_args {
  size_t size;
  j3d_map *map;
  j3d_tensor input;  /* in: [inputs, in_channels] */
  j3d_tensor weight; /* in: [out_channels, taps * in_channels / groups], dense: [Cout, k..., Cin / groups] */
  j3d_tensor bias;   /* in, optional: [1, out_channels] */
  j3d_tensor output; /* out: [outputs, out_channels], overlapping no input */
  j3d_tensor scale;  /* in, optional: [1, out_channels] */
  j3d_tensor residual; /* in, optional: [outputs, out_channels]; it alone may be the output itself */
  j3d_activation activation;
  float slope;     /* of a leaky ReLU below zero */
  void *workspace; /* if the plan has `forward_workspace`: device memory, aligned to 16 bytes */
  size_t workspace_bytes;
} j3d_conv_args;

/* The workspace of j3d_conv_forward, for up to `outputs` rows. It is 0 for most layers, and always without
 * `forward_workspace`. */
J3D_API j3d_status j3d_conv_forward_workspace_bytes(const j3d_conv_plan *plan, int64_t outputs,
                                                    size_t *bytes);

/* output[o] = activation(scale * sum + bias + residual[o]), summing weight[:, t, :] * input[i] over the
 * links. This holds for a single tap too, where spconv instead rereads the weight as [Cin, Cout]. Products
 * are summed in f32, and the result is rounded to the dtype once. Fastest when pointers and row strides are
 * multiples of 16 bytes. */
J3D_API j3d_status j3d_conv_forward(const j3d_conv_plan *plan, const j3d_conv_args *args, j3d_stream stream);

/* The workspace of j3d_conv_backward, for a `grad_output` of up to `outputs` rows. */
J3D_API j3d_status j3d_conv_workspace_bytes(const j3d_conv_plan *plan, int64_t outputs, size_t *bytes);

typedef struct j3d_conv_backward_args {
  size_t size;
  j3d_map *map;
  j3d_tensor grad_output; /* in: [outputs, out_channels] */
  j3d_tensor input;       /* in: needed for grad_weight */
  j3d_tensor weight;      /* in: needed for grad_input */
  j3d_tensor grad_input;  /* out, optional: as the input */
  j3d_tensor grad_weight; /* out, optional: as the weight, or f32 */
  j3d_tensor grad_bias;   /* out, optional: as the bias, or f32 */
  void *workspace;        /* device memory, aligned to 16 bytes */
  size_t workspace_bytes;
} j3d_conv_backward_args;

/* The gradients of sum + bias, which overwrite their tensors. The plan and the map both need `backward`. */
J3D_API j3d_status j3d_conv_backward(const j3d_conv_plan *plan, const j3d_conv_backward_args *args,
                                     j3d_stream stream);

/* ---- Pooling ---- */

typedef struct j3d_pool_plan j3d_pool_plan;

/* Over the linked inputs. Each input equal to a maximum gets its whole gradient. NaN beats every number, and
 * equals none. */
typedef enum j3d_pool_mode {
  J3D_POOL_MAX = 0,
  J3D_POOL_MAX_FROM_ZERO = 1, /* never below 0, as in spconv */
  J3D_POOL_AVERAGE = 2
} j3d_pool_mode;

typedef struct j3d_pool_desc {
  size_t size;
  j3d_dtype dtype;
  int32_t channels;
  int32_t dims;
  int32_t kernel[J3D_MAX_DIMS];
  j3d_pool_mode mode;
} j3d_pool_desc;

J3D_API j3d_status j3d_pool_plan_create(j3d_context *context, const j3d_pool_desc *desc,
                                        j3d_pool_plan **plan);
J3D_API void j3d_pool_plan_destroy(j3d_pool_plan *plan);

/* As j3d_conv_prepare, for j3d_pool_backward. */
J3D_API j3d_status j3d_pool_prepare(const j3d_pool_plan *plan, j3d_map *map, j3d_stream stream);

typedef struct j3d_pool_args {
  size_t size;
  j3d_map *map;
  j3d_tensor input;       /* in: [inputs, channels] */
  j3d_tensor output;      /* out going forward, in going backward: [outputs, channels] */
  j3d_tensor grad_output; /* in, going backward */
  j3d_tensor grad_input;  /* out, going backward */
} j3d_pool_args;

J3D_API j3d_status j3d_pool_forward(const j3d_pool_plan *plan, const j3d_pool_args *args, j3d_stream stream);

/* The map needs `backward`. The average's gradient reads neither `input` nor `output`. */
J3D_API j3d_status j3d_pool_backward(const j3d_pool_plan *plan, const j3d_pool_args *args, j3d_stream stream);

#endif
