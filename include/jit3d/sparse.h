/* Operators on sparse tensors that need no neighbour map: global pooling, to and from dense, and addition.
 *
 * Creating a plan may compile. Plans are immutable: any threads and streams may share one. The calls that
 * take a stream only queue work, so they can be captured in a graph, and give the same bits on every run.
 * Outputs must not overlap inputs. They are fastest when pointers and row strides are multiples of 16 bytes.
 *
 * A site outside the shape or batch adds nothing to a result and has a gradient of zero; j3d_check reports
 * it. A result with more sites than its capacity is cut to its first rows; j3d_check reports that too. */
#ifndef JIT3D_SPARSE_H
#define JIT3D_SPARSE_H

#include "spconv.h"

/* Up to 2^28 sites, in any order. Rows past the count are neither read nor written. */
typedef struct j3d_sparse_tensor {
  j3d_tensor coords;   /* i32 [sites, 1 + dims]: the sample, then each axis */
  j3d_tensor features; /* [sites, channels]; the `device_rows` of `coords` applies, and its own is not read */
} j3d_sparse_tensor;

/* ---- Plans ---- */

typedef struct j3d_sparse_plan j3d_sparse_plan;

typedef enum j3d_sparse_kind {
  J3D_SPARSE_GLOBAL_MAX = 1,     /* j3d_global_pool and its backward */
  J3D_SPARSE_GLOBAL_AVERAGE = 2, /* the same */
  J3D_SPARSE_DENSE = 3,          /* j3d_to_dense, its backward, and j3d_from_dense */
  J3D_SPARSE_ADD = 4             /* j3d_sparse_add and its backward */
} j3d_sparse_kind;

typedef struct j3d_sparse_desc {
  size_t size;
  j3d_sparse_kind kind;
  j3d_dtype dtype;  /* f16, bf16 or f32. Sums are taken in f32 and rounded once */
  int32_t channels; /* 1 to 65536 */
  int32_t dims;     /* 1 to 4 */
} j3d_sparse_desc;

J3D_API j3d_status j3d_sparse_plan_create(j3d_context *context, const j3d_sparse_desc *desc,
                                          j3d_sparse_plan **plan);
J3D_API void j3d_sparse_plan_destroy(j3d_sparse_plan *plan);

/* The workspace for any call of the plan on up to `sites` sites (for a sum, those of both operands), in a
 * grid no larger than this. It is device memory, aligned to 16 bytes, and holds nothing between calls. */
J3D_API j3d_status j3d_sparse_workspace_bytes(const j3d_sparse_plan *plan, int64_t sites, int32_t batch,
                                              const int32_t *shape, size_t *bytes);

/* ---- Global pooling ---- */

typedef struct j3d_global_pool_args {
  size_t size;
  j3d_sparse_tensor sparse;
  int32_t batch; /* the number of samples */
  int32_t shape[J3D_MAX_DIMS];
  j3d_tensor pooled; /* [batch, channels] */
  j3d_tensor argmax; /* for a maximum: i32 [batch, channels], the row that gave each, or -1 */
  j3d_tensor counts; /* for an average: i32 [batch, 1], the rows of each sample */
  void *workspace;
  size_t workspace_bytes;
} j3d_global_pool_args;

/* Writes to `pooled` each channel's maximum or average over each sample's rows, repeated sites included. An
 * empty sample gives 0. A maximum has no floor; NaN beats every number, and the lowest row wins a tie.
 * Also writes `argmax` or `counts`, unless that is left all zero. */
J3D_API j3d_status j3d_global_pool(const j3d_sparse_plan *plan, const j3d_global_pool_args *args,
                                   j3d_stream stream);

/* Reads a gradient from `pooled`, and the forward call's `argmax` or `counts`, and writes the gradient of
 * `sparse.features` there. The row that gave a maximum takes all of its gradient. Needs no workspace. */
J3D_API j3d_status j3d_global_pool_backward(const j3d_sparse_plan *plan, const j3d_global_pool_args *args,
                                            j3d_stream stream);

/* ---- To and from dense ---- */

/* The batch must have fewer than 2^31 cells, and a row of `dense` under 2 GiB; its elements may pass 2^31.
 * The workspace takes about 4 bytes a cell. */
typedef struct j3d_dense_args {
  size_t size;
  j3d_sparse_tensor sparse;
  int32_t batch;
  int32_t shape[J3D_MAX_DIMS];
  int32_t channels_first;
  j3d_tensor dense; /* [batch * volume, channels], or [batch * channels, volume] if `channels_first` */
  int32_t *count;   /* for j3d_from_dense: where to write the number of sites, in device memory */
  void *workspace;
  size_t workspace_bytes;
} j3d_dense_args;

/* Writes all of `dense`, with zeros at empty sites. Of several rows with the same coordinates, the first is
 * taken. With channels last, this is also the backward of j3d_from_dense. */
J3D_API j3d_status j3d_to_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream);

/* Reads a gradient from `dense`, and writes the gradient of `sparse.features` there: the value at each row's
 * site, or zero for a row that repeats an earlier one. */
J3D_API j3d_status j3d_to_dense_backward(const j3d_sparse_plan *plan, const j3d_dense_args *args,
                                         j3d_stream stream);

/* Writes to `sparse`, in ascending order, the sites of `dense` that have a channel other than +-0, and to
 * `count` the rows written. The rows of `sparse` are the capacity, and its `device_rows` is not read.
 * Channels must be last. */
J3D_API j3d_status j3d_from_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream);

/* ---- Addition ---- */

typedef struct j3d_sparse_add_args {
  size_t size;
  j3d_sparse_tensor a, b; /* in */
  int32_t batch;
  int32_t shape[J3D_MAX_DIMS];
  j3d_sparse_tensor sum; /* out: its rows are the capacity, and its `device_rows` is not read */
  int32_t *count;        /* out: the rows written, in device memory */
  j3d_tensor a_places;   /* out: i32 [sites of a, 1], the row of `sum` that each joined, or -1 if none */
  j3d_tensor b_places;   /* out: the same for b. Either may be left all zero */
  void *workspace;
  size_t workspace_bytes;
} j3d_sparse_add_args;

/* Gives each distinct site one row: the sum of all its rows, those of a and then those of b. Sites come in
 * order of first appearance, so if the rows of a are exactly the union, its maps serve the sum too. A site's
 * rows are added one after another, which is slow for thousands: leave padding out with `device_rows`. */
J3D_API j3d_status j3d_sparse_add(const j3d_sparse_plan *plan, const j3d_sparse_add_args *args,
                                  j3d_stream stream);

typedef struct j3d_sparse_add_backward_args {
  size_t size;
  j3d_tensor sum_gradient; /* in: [rows of the sum, channels] */
  j3d_tensor places;       /* in: `a_places` or `b_places`, with that operand's `device_rows` */
  j3d_tensor gradient;     /* out: [rows of `places`, channels] */
} j3d_sparse_add_backward_args;

/* One operand's gradient: gradient[row] = sum_gradient[places[row]], or zero where there is no such row. */
J3D_API j3d_status j3d_sparse_add_backward(const j3d_sparse_plan *plan,
                                           const j3d_sparse_add_backward_args *args, j3d_stream stream);

#endif
