// Spherical harmonics. Their coefficients are most of a scene's bytes, so a wave moves those of its Gaussians
// together, through shared memory.
#pragma once

#include "splat/access.cuh"
#include "splat/algebra.cuh"
#include "splat/colours.cuh"

J3D_RANGE(SH_DEGREE, 3, 0, 4);
J3D_CONST(SH_TERMS, (SH_DEGREE + 1) * (SH_DEGREE + 1));
J3D_CONST(SH_FLOATS, 3 * SH_TERMS);
J3D_CONST(SH_QUADS, ceil_div(SH_FLOATS, 4) / 2 * 2 + 1); // odd, so that lanes' rows start in different banks

struct alignas(16) Coefficients {
  float at[4 * SH_QUADS];

  DEVICE Vec3 term(int k) const { return Vec3::load(at + 3 * i64(k)); }
};

namespace sh {
constexpr float K0 = 0.28209479177387814f, K1 = 0.4886025119029199f;
constexpr float K4 = 1.0925484305920792f, K6 = 0.31539156525252005f, K8 = 0.5462742152960396f;
constexpr float K9 = -0.5900435899266435f, K10 = 2.890611442640554f, K11 = -0.4570457994644658f;
constexpr float K12 = 0.3731763325901154f, K14 = 1.445305721320277f;
constexpr float K16 = 2.5033429417967046f, K17 = -1.7701307697799304f, K18 = 0.9461746957575601f;
constexpr float K19 = -0.6690465435572892f, K20 = 0.10578554691520431f, K24 = 0.6258357354491761f;

struct Harmonic {
  float value;
  Vec3 gradient;
};

// Callers unroll, so that only what they use is computed.
DEVICE Harmonic harmonic(int k, Vec3 direction) {
  const auto [x, y, z] = direction;
  const float xx = x * x, yy = y * y, zz = z * z, xy = x * y, yz = y * z, xz = x * z;
  const auto times = [](float factor, float value, Vec3 gradient) {
    return Harmonic{factor * value, factor * gradient};
  };
  // clang-format off
  switch (k) {
  case 0:  return times(K0,  1,                              {0, 0, 0});
  case 1:  return times(-K1, y,                              {0, 1, 0});
  case 2:  return times(K1,  z,                              {0, 0, 1});
  case 3:  return times(-K1, x,                              {1, 0, 0});
  case 4:  return times(K4,  xy,                             {y, x, 0});
  case 5:  return times(-K4, yz,                             {0, z, y});
  case 6:  return times(K6,  2 * zz - xx - yy,               {-2 * x, -2 * y, 4 * z});
  case 7:  return times(-K4, xz,                             {z, 0, x});
  case 8:  return times(K8,  xx - yy,                        {2 * x, -2 * y, 0});
  case 9:  return times(K9,  y * (3 * xx - yy),              {6 * xy, 3 * (xx - yy), 0});
  case 10: return times(K10, xy * z,                         {yz, xz, xy});
  case 11: return times(K11, y * (4 * zz - xx - yy),         {-2 * xy, 4 * zz - xx - 3 * yy, 8 * yz});
  case 12: return times(K12, z * (2 * zz - 3 * xx - 3 * yy), {-6 * xz, -6 * yz, 6 * zz - 3 * xx - 3 * yy});
  case 13: return times(K11, x * (4 * zz - xx - yy),         {4 * zz - 3 * xx - yy, -2 * xy, 8 * xz});
  case 14: return times(K14, z * (xx - yy),                  {2 * xz, -2 * yz, xx - yy});
  case 15: return times(K9,  x * (xx - 3 * yy),              {3 * (xx - yy), -6 * xy, 0});
  // These hold on the sphere alone, and only the part of a gradient that lies along it is used.
  case 16: return times(K16, xy * (xx - yy),                 {y * (3 * xx - yy), x * (xx - 3 * yy), 0});
  case 17: return times(K17, yz * (3 * xx - yy),             {6 * xy * z, 3 * z * (xx - yy), y * (3 * xx - yy)});
  case 18: return times(K18, xy * (7 * zz - 1),              {y * (7 * zz - 1), x * (7 * zz - 1), 14 * xy * z});
  case 19: return times(K19, yz * (7 * zz - 3),              {0, z * (7 * zz - 3), y * (21 * zz - 3)});
  case 20: return times(K20, zz * (35 * zz - 30) + 3,        {0, 0, z * (140 * zz - 60)});
  case 21: return times(K19, xz * (7 * zz - 3),              {z * (7 * zz - 3), 0, x * (21 * zz - 3)});
  case 22: return times(K18, (xx - yy) * (7 * zz - 1) / 2,   {x * (7 * zz - 1), y * (1 - 7 * zz), 7 * z * (xx - yy)});
  case 23: return times(K17, xz * (xx - 3 * yy),             {3 * z * (xx - yy), -6 * xy * z, x * (xx - 3 * yy)});
  default: return times(K24, xx * (xx - 6 * yy) + yy * yy,   {4 * x * (xx - 3 * yy), 4 * y * (yy - 3 * xx), 0});
  }
  // clang-format on
}

struct Sight {
  Vec3 direction;
  float inverse_distance;

  DEVICE Sight(Vec3 from, Vec3 to)
      : direction(to - from), inverse_distance(1 / square_root(dot(direction, direction))) {
    direction = inverse_distance * direction;
  }
};

// Before it is clamped at zero.
DEVICE Vec3 colour(const Coefficients &coefficients, Vec3 direction) {
  Vec3 sum = {0.5f, 0.5f, 0.5f};
#pragma unroll
  for (int k = 0; k < SH_TERMS; k++)
    sum += harmonic(k, direction).value * coefficients.term(k);
  return sum;
}

enum Direction { LOAD, STORE };

template <Direction DIRECTION, typename Piece, int FIRST, int COUNT>
DEVICE void move_pieces(float *global, u32 stride, LaneMask rows, Coefficients *shared) {
  visit_wave_rows<COUNT * sizeof(float) / sizeof(Piece)>(rows, [&](u32 row, u32 column) {
    Piece *near = reinterpret_cast<Piece *>(shared[row].at + FIRST) + column;
    Piece *far = reinterpret_cast<Piece *>(row_at(global, row, stride * sizeof(float))) + column;
    if constexpr (DIRECTION == LOAD)
      start_copy(near, far, true);
    else
      *far = *near;
  });
}

template <Direction DIRECTION, int FIRST, int COUNT>
DEVICE void move_columns(const SplatRows &tensor, int first_row, LaneMask rows, Coefficients *shared) {
  if (!tensor.data)
    return;
  float *global = row_of(tensor, first_row);
  if constexpr (FIRST % 4 == 0 && COUNT % 4 == 0)
    if (tensor.stride % 4 == 0 && u64(global) % sizeof(Floats) == 0)
      return move_pieces<DIRECTION, Floats, FIRST, COUNT>(global, tensor.stride, rows, shared);
  move_pieces<DIRECTION, float, FIRST, COUNT>(global, tensor.stride, rows, shared);
}

// Moves the active coefficients of the wave's rows in a mask.
template <Direction DIRECTION>
DEVICE void move_rows(const SplatScene &scene, bool is_split, int first_row, LaneMask rows,
                      Coefficients *shared) {
  if (!is_split)
    return move_columns<DIRECTION, 0, SH_FLOATS>(scene.sh, first_row, rows, shared);
  move_columns<DIRECTION, 0, 3>(scene.sh, first_row, rows, shared);
  if constexpr (SH_DEGREE > 0)
    move_columns<DIRECTION, 3, SH_FLOATS - 3>(scene.sh_rest, first_row, rows, shared);
}

DEVICE void start_loading(const SplatScene &scene, int first_row, LaneMask rows, Coefficients *shared) {
  move_rows<LOAD>(scene, scene.sh_rest.data, first_row, rows, shared);
  commit_copies();
}

DEVICE void finish_loading() {
  wait_copies<0>();
  sync_wave();
}
} // namespace sh
