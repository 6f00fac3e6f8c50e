// A thread's few channels of a row: as many, up to CHUNK_LIMIT, as divide the width and move in one access.
#pragma once

J3D_TYPE(Element, f32, f16, bf16);
J3D_RANGE(CHANNELS, 64, 1, 65536);
J3D_CHOICE(ALIGNED, 1, 0); // whether rows are as aligned as those of dense tensors that start on 16 bytes

#include "bev/bev.h"

J3D_CONST(CHUNK, min(min(CHUNK_LIMIT, 16 / sizeof(Element)), CHANNELS % 2 ? 1 : CHANNELS % 4 ? 2 : CHANNELS % 8 ? 4 : 8));
J3D_CONST(CHUNKS, CHANNELS / CHUNK);

// Whole words, not elements: registers then stay packed between a load and its use.
template <int BYTES> struct WordsOf { using Type = Vector<u32, BYTES / 4>; };
template <> struct WordsOf<2> { using Type = Vector<u16, 1>; };
using Packed = WordsOf<CHUNK * sizeof(Element)>::Type;
constexpr int PER_WORD = 4 / sizeof(Element);

// A chunk in f32.
struct alignas(CHUNK < 4 ? 4 * CHUNK : 16) Floats {
  float at[CHUNK];

  DEVICE void add(const Floats &other, float weight = 1) {
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      at[i] = multiply_add(other.at[i], weight, at[i]);
  }

  DEVICE void add_if(u32 condition, const Floats &other, float weight) {
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      multiply_add_if(condition, other.at[i], weight, at[i]);
  }
};

DEVICE Floats widened(const Packed &packed) {
  Floats values;
#pragma unroll
  for (int i = 0; i < CHUNK; i++)
    values.at[i] = unpack<Element>(packed.at[i / PER_WORD], i % 2);
  return values;
}

DEVICE Packed narrowed(const Floats &values) {
  Packed packed;
#pragma unroll
  for (int i = 0; i < CHUNK; i += PER_WORD) {
    const float pair[] = {values.at[i], values.at[(i + 1) % CHUNK]};
    packed.at[i / PER_WORD] = pack<Element>(pair);
  }
  return packed;
}

DEVICE Element *chunk_at(const Rows &rows, int row, int chunk) {
  return row_at(static_cast<Element *>(rows.data) + i64(chunk) * CHUNK, row, rows.stride_bytes);
}

enum Reuse { OFTEN, ONCE };

template <Reuse REUSE = OFTEN> DEVICE Packed load_chunk_at(const Element *first) {
  Packed packed;
  if constexpr (ALIGNED && REUSE == ONCE) {
    packed = load_once(reinterpret_cast<const Packed *>(first));
  } else if constexpr (ALIGNED) {
    packed = *reinterpret_cast<const Packed *>(first);
  } else {
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      reinterpret_cast<Element *>(&packed)[i] = first[i];
  }
  return packed;
}

// Zeros if `row` is negative.
template <Reuse REUSE = OFTEN> DEVICE Packed load_chunk(const Rows &rows, int row, int chunk) {
  const Element *first = chunk_at(rows, max(row, 0), chunk);
  return row < 0 ? Packed{} : load_chunk_at<REUSE>(first);
}

DEVICE void store_chunk(const Rows &rows, int row, int chunk, const Packed &packed) {
  Element *first = chunk_at(rows, row, chunk);
  if constexpr (ALIGNED) {
    *reinterpret_cast<Packed *>(first) = packed;
  } else {
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      first[i] = reinterpret_cast<const Element *>(&packed)[i];
  }
}

DEVICE Floats &scratch_chunk(const BevArgs &args, int row, int chunk) {
  return static_cast<Floats *>(args.scratch)[i64(row) * CHUNKS + chunk];
}

DEVICE Floats load_scratch(const BevArgs &args, int row, int chunk) {
  using Whole = Vector<float, (CHUNK < 4 ? CHUNK : 4)>;
  Floats values;
#pragma unroll
  for (int i = 0; i < ceil_div(CHUNK, 4); i++)
    reinterpret_cast<Whole *>(&values)[i] =
        reinterpret_cast<const Whole *>(&scratch_chunk(args, row, chunk))[i];
  return values;
}
