/* Submanifold sparse convolution. Build a map from the coordinates once, then run any number of layers on it.
 *
 * Creating a plan may compile and tune. Plans are immutable: any threads and streams may share one. The calls
 * that take a stream only queue work, so they can be captured in a graph. */
#ifndef JIT3D_SPCONV_H
#define JIT3D_SPCONV_H

#include "core.h"

#define J3D_MAX_DIMS 4

/* ---- Maps ---- */

typedef struct j3d_map_plan j3d_map_plan;

/* Describes the contents of a map buffer. It owns nothing and needs no clean-up. */
typedef struct j3d_map {
  uint64_t opaque[32];
} j3d_map;

typedef struct j3d_map_desc {
  size_t size;
  int32_t dims;                   /* 1 to 4 */
  int32_t kernel[J3D_MAX_DIMS];   /* odd */
  int32_t dilation[J3D_MAX_DIMS]; /* 0 means 1 */
} j3d_map_desc;

J3D_API j3d_status j3d_map_plan_create(j3d_context *context, const j3d_map_desc *desc, j3d_map_plan **plan);
J3D_API void j3d_map_plan_destroy(j3d_map_plan *plan);

/* The size of a map buffer for up to `capacity` sites (at most 2^28). */
J3D_API j3d_status j3d_map_bytes(const j3d_map_plan *plan, int64_t capacity, size_t *bytes);

typedef struct j3d_map_args {
  size_t size;
  j3d_tensor coords; /* in: i32 [sites, 1 + dims], the sample and then each axis; rows in any order */
  int32_t batch;     /* the number of samples */
  int32_t shape[J3D_MAX_DIMS];
  void *buffer; /* out: device memory, aligned to 16 bytes, to keep for as long as the map is used */
  size_t buffer_bytes;
} j3d_map_args;

/* Finds each site's neighbours. Of several rows with the same coordinates, neighbours see the first. A site
 * outside the shape or batch is linked to itself alone, and j3d_check reports it. */
J3D_API j3d_status j3d_map_build(const j3d_map_plan *plan, const j3d_map_args *args, j3d_stream stream,
                                 j3d_map *map);

/* ---- Convolution ---- */

typedef struct j3d_conv_plan j3d_conv_plan;

typedef struct j3d_conv_desc {
  size_t size;
  j3d_dtype dtype; /* f16, bf16 or f32, for every tensor */
  int32_t in_channels;
  int32_t out_channels;
  int32_t dims;
  int32_t kernel[J3D_MAX_DIMS];
  j3d_sizes sites;
  const char *variant; /* for experiments: run this one, as j3d_variants spells it */
  j3d_stream stream;   /* planning does not tune while this stream is capturing */
} j3d_conv_desc;

J3D_API j3d_status j3d_conv_plan_create(j3d_context *context, const j3d_conv_desc *desc,
                                        j3d_conv_plan **plan);
J3D_API void j3d_conv_plan_destroy(j3d_conv_plan *plan);
J3D_API j3d_status j3d_conv_plan_choice(const j3d_conv_plan *plan, int64_t sites, j3d_choice *choice);

/* Adds to the map the row order that this plan's kernel wants, unless it is there. j3d_conv_forward does the
 * same when it must. Call this after each j3d_map_build if several threads or streams are to share the map,
 * or if a graph uses a map that is built outside it. */
J3D_API j3d_status j3d_conv_prepare(const j3d_conv_plan *plan, j3d_map *map, j3d_stream stream);

typedef struct j3d_conv_args {
  size_t size;
  j3d_map *map;      /* its row count applies to input and output; their `device_rows` is not read */
  j3d_tensor input;  /* in: [sites, in_channels] */
  j3d_tensor weight; /* in: [out_channels, taps * in_channels], dense: spconv's [Cout, k..., Cin] */
  j3d_tensor bias;   /* in: [1, out_channels], or all zero for none */
  j3d_tensor output; /* out: [sites, out_channels], not overlapping the input */
} j3d_conv_args;

/* output[o] = bias + the sum over taps t of weight[:, t, :] * input[the site at o + (t - k/2) * dilation].
 * This holds for a single tap too, where spconv instead rereads the weight as [Cin, Cout].
 * Products are summed in f32, in up to three groups of taps, and the running total is rounded to the dtype
 * after each group. Fastest when pointers and row strides are multiples of 16 bytes. */
J3D_API j3d_status j3d_conv_forward(const j3d_conv_plan *plan, const j3d_conv_args *args, j3d_stream stream);

#endif
