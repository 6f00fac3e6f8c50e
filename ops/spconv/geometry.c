#include "ops/spconv/geometry.h"

#include <inttypes.h>

#include "base/numbers.h"

Geometry geometry_plain(j3d_map_kind kind, const Window *window, bool backward) {
  return (Geometry){.kind = kind,
                    .window = *window,
                    .stride = {1, 1, 1, 1},
                    .dilation = {1, 1, 1, 1},
                    .reversible = backward,
                    .backward = backward};
}

Geometry geometry_for_tuning(const Window *window, bool backward) {
  return geometry_plain(window->taps % 2 ? J3D_SUBMANIFOLD : J3D_TRANSPOSED, window, backward);
}

static j3d_status take(const char *name, int axis, int32_t given, int32_t most, int32_t *value) {
  REQUIRE(given >= 0 && given <= most, "%s[%d] is %d, but must be from 0 to %d", name, axis, given, most);
  *value = given ? given : *value;
  return J3D_OK;
}

static j3d_status take_axis(const j3d_map_desc *desc, int axis, Geometry *geometry) {
  if (desc->kind == J3D_SUBMANIFOLD) {
    REQUIRE(desc->kernel[axis] % 2 == 1, "kernel[%d] is %d, but a submanifold kernel's sizes must be odd",
            axis, desc->kernel[axis]);
    return take("dilation", axis, desc->dilation[axis], INT32_MAX, &geometry->dilation[axis]);
  }
  TRY(take("dilation", axis, desc->dilation[axis], MAX_TAPS, &geometry->dilation[axis]));
  return take("stride", axis, desc->stride[axis], MAX_TAPS, &geometry->stride[axis]);
}

j3d_status geometry_pad(Geometry *geometry, const int32_t *padding, const int32_t *output_padding) {
  for (int axis = 0; axis < geometry->window.dims; axis++) {
    REQUIRE(geometry->kind == J3D_TRANSPOSED || !output_padding[axis],
            "output_padding[%d] is %d, but only a transposed map has any", axis, output_padding[axis]);
    if (geometry->kind != J3D_SUBMANIFOLD)
      TRY(take("padding", axis, padding[axis], INT32_MAX, &geometry->padding[axis]));
    TRY(take("output_padding", axis, output_padding[axis], INT32_MAX, &geometry->output_padding[axis]));
  }
  return J3D_OK;
}

j3d_status geometry_make(const j3d_map_desc *desc, Geometry *geometry) {
  Window window;
  REQUIRE((unsigned)desc->kind <= J3D_TRANSPOSED, "%d is not a j3d_map_kind", (int)desc->kind);
  TRY(window_make(desc->dims, desc->kernel, &window));
  *geometry = geometry_plain(desc->kind, &window, desc->backward);
  geometry->reversible |= desc->inverse && desc->kind != J3D_SUBMANIFOLD;
  for (int axis = 0; axis < window.dims; axis++)
    TRY(take_axis(desc, axis, geometry));
  return geometry_pad(geometry, desc->padding, desc->output_padding);
}

static int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

j3d_status geometry_output_shape(const Geometry *geometry, const int32_t *shape, int32_t *out_shape) {
  for (int axis = 0; axis < geometry->window.dims; axis++) {
    const int64_t cells = shape[axis], kernel = geometry->window.size[axis], stride = geometry->stride[axis],
                  padding = geometry->padding[axis], dilation = geometry->dilation[axis];
    REQUIRE(cells > 0, "shape[%d] is %d, but must be at least 1", axis, shape[axis]);
    /* spconv leaves the dilation out of a transposed extent, and checkpoints were trained that way. */
    const int64_t extent = geometry->kind == J3D_SUBMANIFOLD ? cells
                           : geometry->kind == J3D_REGULAR
                               ? floor_div(cells + 2 * padding - dilation * (kernel - 1) - 1, stride) + 1
                               : (cells - 1) * stride - 2 * padding + kernel + geometry->output_padding[axis];
    REQUIRE(extent > 0 && extent <= INT32_MAX,
            "axis %d has %" PRId64 " cells, so with kernel %" PRId64 ", stride %" PRId64 ", padding %" PRId64
            " and dilation %" PRId64 " the output would have %" PRId64 "; it needs 1 to 2^31 - 1",
            axis, cells, kernel, stride, padding, dilation, extent);
    out_shape[axis] = (int32_t)extent;
  }
  return J3D_OK;
}

static int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }

int geometry_candidates(const Geometry *geometry) {
  if (geometry->kind != J3D_REGULAR)
    return geometry->kind == J3D_TRANSPOSED ? geometry->window.taps : 1;
  int candidates = 1;
  for (int axis = 0; axis < geometry->window.dims; axis++) {
    const int stride = geometry->stride[axis];
    candidates *= (int)ceil_div(geometry->window.size[axis], stride / gcd(stride, geometry->dilation[axis]));
  }
  return candidates;
}
