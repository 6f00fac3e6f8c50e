// L1 and SSIM. A block takes a tile of one channel, and a thread a column of it.
//
// SSIM needs the two variances only as a sum, so the forward pass blurs four planes: x, y, x^2 + y^2 and xy.
// It keeps each pixel's slopes by the three that depend on x, and the backward pass blurs those. Tiles' sums
// are added up in a fixed order, by a kernel of one block.
#include "fitting/window.cuh"

J3D_CONST(FINISH_THREADS, 512);
J3D_CONST(SUMS_BYTES, 256);

using WaveSums = float[LOSS_TERMS][FINISH_THREADS / WAVE];

struct Tile {
  int sample, channel, top, left;
};

// Channels come first, so that the blocks which share interleaved pixels run together.
DEVICE Tile own_tile(const ImageLossArgs &args) {
  const u32 place = u32(block_index()) / args.channels, band = place / args.tiles_across;
  return {int(band / args.tiles_down), int(u32(block_index()) % args.channels),
          int(band % args.tiles_down) * ROWS, int(place % args.tiles_across) * COLUMNS};
}

// A bit for each pixel from (x, y) down, up to TALL, that is at least `border` inside the image.
DEVICE u32 rows_inside(const ImageLossArgs &args, int x, int y, int border) {
  const int begin = max(border - y, 0), end = min(args.height - border - y, int(TALL));
  return x >= border && x < args.width - border && begin < end ? (1u << end) - (1u << begin) : 0;
}

// One column of a channel, from some row down. Outside the image it reads as zero, and is not written.
template <typename T> struct Column {
  T *first;
  u32 stride_bytes, rows;

  DEVICE bool has(int row) const { return rows >> row & 1; }
  DEVICE T &at(int row) const { return *row_at(first, row, stride_bytes); }
  template <int COUNT> DEVICE void read(float (&values)[COUNT]) const {
#pragma unroll
    for (int row = 0; row < COUNT; row++) {
      const float value = has(row) ? at(row) : T(0);
      values[row] = sizeof(T) == 1 ? unfused_multiply(value, 1.0f / 255) : value;
    }
  }
};

// The thread's column of the tile, or with a margin of SSIM_RADIUS the one that it blurs.
template <typename T = float>
DEVICE Column<T> column_of(const ImageLossArgs &args, const Images &images, const Tile &tile, int margin) {
  const int x = tile.left + thread_index() - margin, top = tile.top - margin;
  const i64 offset =
      tile.sample * images.sample + tile.channel * images.channel + top * images.row + x * images.column;
  return {static_cast<T *>(images.data) + (images.data ? offset : 0), u32(images.row * sizeof(T)),
          images.data && thread_index() < COLUMNS + 2 * margin ? rows_inside(args, x, top, 0) : 0};
}

template <int COUNT>
DEVICE void read_target(const ImageLossArgs &args, const Tile &tile, float (&values)[COUNT]) {
  constexpr int MARGIN = (COUNT - ROWS) / 2;
  if (args.target_is_bytes)
    column_of<unsigned char>(args, args.target, tile, MARGIN).read(values);
  else
    column_of(args, args.target, tile, MARGIN).read(values);
}

DEVICE Column<float> slopes_of(const ImageLossArgs &args, int slope, const Tile &tile, int margin) {
  const i64 row = i64(args.width) * SSIM_SLOPES, channel = row * args.height;
  Column<float> column =
      column_of(args, {args.slopes, channel * args.channels, channel, row, 1}, tile, margin);
  column.first += args.slopes ? slope * args.width : 0;
  return column;
}

// Thread 0 gets the block's sums.
template <int WAVES> DEVICE void sum_over_block(float (&sums)[LOSS_TERMS], WaveSums &shared) {
#pragma unroll
  for (int term = 0; term < LOSS_TERMS; term++)
    if (const float sum = wave_sum(sums[term]); lane_index() == 0)
      shared[term][wave_index()] = sum;
  sync_block();
#pragma unroll
  for (int term = 0; term < LOSS_TERMS; term++) {
    sums[term] = 0;
    for (int wave = 0; wave < WAVES; wave++)
      sums[term] += shared[term][wave];
  }
}

enum { IMAGE, SQUARES, PRODUCT, TARGET, MOMENTS };

struct Similarity {
  float value, slopes[SSIM_SLOPES]; // by the first three moments
};

DEVICE Similarity similarity_of(float m, float n, float squares, float product, float c1, float c2) {
  const float means = m * m + n * n, a = 2 * m * n + c1, b = 2 * (product - m * n) + c2;
  const float over_p = quick_reciprocal(means + c1), over_q = quick_reciprocal(squares - means + c2);
  const float over_both = over_p * over_q, value = a * b * over_both;
  return {
      value,
      {2 * (n * (b - a) * over_both + m * value * (over_q - over_p)), -value * over_q, 2 * a * over_both}};
}

struct ForwardShared {
  Plane moments[MOMENTS];
  WaveSums sums;
};

J3D_KERNEL(image_loss, ImageLossArgs, THREADS, 4 * PLANE_BYTES + SUMS_BYTES) {
  follow_previous_launch();
  ForwardShared &shared = shared_memory<ForwardShared, 4 * PLANE_BYTES + SUMS_BYTES>();
  Plane(&moments)[MOMENTS] = shared.moments;
  const Tile tile = own_tile(args);
  float x[TALL], y[TALL], derived[TALL], sums[LOSS_TERMS] = {};
  column_of(args, args.image, tile, SSIM_RADIUS).read(x);
  read_target(args, tile, y);
  if (u32(thread_index() - SSIM_RADIUS) < COLUMNS) {
#pragma unroll
    for (int row = SSIM_RADIUS; row < SSIM_RADIUS + ROWS; row++) {
      sums[TERM_L1] += magnitude(x[row] - y[row]);
      sums[TERM_MSE] += (x[row] - y[row]) * (x[row] - y[row]);
    }
  }

  blur_down(x, moments[IMAGE]);
  blur_down(y, moments[TARGET]);
#pragma unroll
  for (int row = 0; row < TALL; row++)
    derived[row] = x[row] * x[row] + y[row] * y[row];
  blur_down(derived, moments[SQUARES]);
#pragma unroll
  for (int row = 0; row < TALL; row++)
    derived[row] = x[row] * y[row];
  blur_down(derived, moments[PRODUCT]);
  blur_across(moments);

  const Column<float> map = column_of(args, args.ssim_map, tile, 0);
  const u32 in_mean =
      thread_index() < COLUMNS ? rows_inside(args, tile.left + thread_index(), tile.top, args.border) : 0;
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const Similarity similarity =
        similarity_of(moments[IMAGE].own(row), moments[TARGET].own(row), moments[SQUARES].own(row),
                      moments[PRODUCT].own(row), args.c1, args.c2);
    if (in_mean >> row & 1)
      sums[TERM_SSIM] += similarity.value;
    if (map.has(row))
      map.at(row) = similarity.value;
#pragma unroll
    for (int slope = 0; slope < SSIM_SLOPES; slope++)
      if (const Column<float> kept = slopes_of(args, slope, tile, 0); kept.has(row))
        kept.at(row) = similarity.slopes[slope];
  }

  sum_over_block<THREADS / WAVE>(sums, shared.sums);
#pragma unroll
  for (int term = 0; term < LOSS_TERMS; term++)
    if (thread_index() == 0)
      args.partials[i64(term) * args.tiles + block_index()] = sums[term];
}

J3D_KERNEL(image_loss_finish, ImageLossArgs, FINISH_THREADS, SUMS_BYTES) {
  follow_previous_launch();
  float means[LOSS_TERMS] = {};
#pragma unroll 4
  for (i64 tile = thread_index(); tile < args.tiles; tile += FINISH_THREADS)
#pragma unroll
    for (int term = 0; term < LOSS_TERMS; term++)
      means[term] += args.partials[i64(term) * args.tiles + tile];
  sum_over_block<FINISH_THREADS / WAVE>(means, shared_memory<WaveSums, SUMS_BYTES>());
  if (thread_index() != 0)
    return;
#pragma unroll
  for (int term = 0; term < LOSS_TERMS; term++) {
    means[term] *= args.shares[term];
    if (args.terms[term])
      *args.terms[term] = means[term];
  }
  *args.loss = (1 - args.ssim_weight) * means[TERM_L1] + args.ssim_weight * (1 - means[TERM_SSIM]);
}

// The gradient on one element of a term's mean.
DEVICE float upstream_of(const ImageLossArgs &args, int term, float weight_in_loss) {
  const float through_loss = args.loss ? *args.loss * weight_in_loss : 0;
  return (through_loss + (args.terms[term] ? *args.terms[term] : 0)) * args.shares[term];
}

J3D_KERNEL(image_loss_backward, ImageLossArgs, THREADS, 3 * PLANE_BYTES) {
  follow_previous_launch();
  Plane(&planes)[SSIM_SLOPES] = shared_memory<Plane[SSIM_SLOPES], 3 * PLANE_BYTES>();
  const Tile tile = own_tile(args);
  const float on_l1 = upstream_of(args, TERM_L1, 1 - args.ssim_weight),
              on_mse = upstream_of(args, TERM_MSE, 0),
              on_ssim = upstream_of(args, TERM_SSIM, -args.ssim_weight);

  const u32 in_mean =
      rows_inside(args, tile.left + thread_index() - SSIM_RADIUS, tile.top - SSIM_RADIUS, args.border);
  float upstream[TALL] = {};
  if (args.ssim_map.data)
    column_of(args, args.ssim_map, tile, SSIM_RADIUS).read(upstream);
#pragma unroll
  for (int row = 0; row < TALL; row++)
    if (in_mean >> row & 1)
      upstream[row] += on_ssim;
#pragma unroll
  for (int slope = 0; slope < SSIM_SLOPES; slope++) {
    float column[TALL];
    slopes_of(args, slope, tile, SSIM_RADIUS).read(column);
#pragma unroll
    for (int row = 0; row < TALL; row++)
      column[row] *= upstream[row];
    blur_down(column, planes[slope]);
  }

  float x[ROWS], y[ROWS]; // these arrive during the blur
  column_of(args, args.image, tile, 0).read(x);
  read_target(args, tile, y);
  blur_across(planes);

  const Column<float> gradient = column_of(args, args.grad_image, tile, 0);
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const float difference = x[row] - y[row], of_l1 = difference > 0 ? on_l1 : difference < 0 ? -on_l1 : 0;
    const float of_ssim =
        planes[IMAGE].own(row) + 2 * x[row] * planes[SQUARES].own(row) + y[row] * planes[PRODUCT].own(row);
    if (gradient.has(row))
      gradient.at(row) = of_ssim + of_l1 + 2 * difference * on_mse;
  }
}
