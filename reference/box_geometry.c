/* The intersection of two boxes, by clipping one's outline against each side of the other. */
#include "reference/boxes.h"

/* A clip adds one vertex to a convex polygon, but rounding may leave one that is not quite convex. */
enum { MOST_VERTICES = 4 << 4 };

typedef struct {
  double at[MOST_VERTICES][2];
  int count;
} Polygon;

static bool is_position(double value) { return fabs(value) <= LARGEST_BOX_VALUE; }
static bool is_size(double value) { return value > 0 && value <= LARGEST_BOX_VALUE; }

static bool is_solid(const Box *box) {
  return is_position(box->x) && is_position(box->y) && is_position(box->z) && is_position(box->heading) &&
         is_size(box->length) && is_size(box->width) && is_size(box->height);
}

/* The footprint of `box` in the frame of `viewer`, anticlockwise. */
static void outline(const Box *box, const Box *viewer, Polygon *polygon) {
  static const double CORNERS[4][2] = {{0.5, -0.5}, {0.5, 0.5}, {-0.5, 0.5}, {-0.5, -0.5}};
  const double dx = box->x - viewer->x, dy = box->y - viewer->y, turn = box->heading - viewer->heading;
  const double x = dx * cos(viewer->heading) + dy * sin(viewer->heading),
               y = dy * cos(viewer->heading) - dx * sin(viewer->heading), cosine = cos(turn),
               sine = sin(turn);
  for (polygon->count = 0; polygon->count < 4; polygon->count++) {
    const double forward = CORNERS[polygon->count][0] * box->length,
                 left = CORNERS[polygon->count][1] * box->width;
    polygon->at[polygon->count][0] = x + (forward * cosine - left * sine);
    polygon->at[polygon->count][1] = y + (forward * sine + left * cosine);
  }
}

/* Keeps the part in which sign * coordinate is below the bound. What only touches it leaves nothing. */
static void clip(const Polygon *polygon, int axis, double sign, double bound, Polygon *clipped) {
  clipped->count = 0;
  for (int i = 0; i < polygon->count; i++) {
    const double *from = polygon->at[i], *to = polygon->at[(i + 1) % polygon->count];
    const double from_depth = bound - sign * from[axis], to_depth = bound - sign * to[axis];
    if (from_depth > 0) {
      clipped->at[clipped->count][0] = from[0];
      clipped->at[clipped->count++][1] = from[1];
    }
    if ((from_depth > 0) != (to_depth > 0)) {
      clipped->at[clipped->count][axis] = sign * bound;
      clipped->at[clipped->count++][!axis] =
          from[!axis] + (to[!axis] - from[!axis]) * from_depth / (from_depth - to_depth);
    }
  }
}

static double shared_area(const Box *a, const Box *b) {
  Polygon polygon, half_clipped;
  outline(b, a, &polygon);
  for (int axis = 0; axis < 2; axis++) {
    const double bound = (axis ? a->width : a->length) / 2;
    clip(&polygon, axis, 1, bound, &half_clipped);
    clip(&half_clipped, axis, -1, bound, &polygon);
  }
  double area = 0;
  for (int i = 0; i < polygon.count; i++) {
    const double *from = polygon.at[i], *to = polygon.at[(i + 1) % polygon.count];
    area += (from[0] + to[0]) / 2 * (to[1] - from[1]);
  }
  return fmax(area, 0);
}

double box_intersection(const Box *a, const Box *b) {
  const double reach = (a->length + a->width + b->length + b->width) / 2;
  if (!(fabs(a->x - b->x) < reach && fabs(a->y - b->y) < reach) || !is_solid(a) || !is_solid(b))
    return 0;
  const double height =
      fmin(a->z + a->height / 2, b->z + b->height / 2) - fmax(a->z - a->height / 2, b->z - b->height / 2);
  return height > 0 ? fmin(shared_area(a, b) * height, fmin(box_volume(a), box_volume(b))) : 0;
}

double box_iou(const Box *a, const Box *b) {
  const double shared = box_intersection(a, b);
  return shared > 0 ? shared / (box_volume(a) + box_volume(b) - shared) : 0;
}

BoxFrame box_frame(const float box[7], float margin, bool z_is_bottom) {
  const double heading = is_position(box[6]) ? box[6] : NAN;
  return (BoxFrame){{box[0], box[1], z_is_bottom ? box[2] + box[5] / 2 : box[2]},
                    {box[3] / 2 + margin, box[4] / 2 + margin, box[5] / 2},
                    (float)cos(heading),
                    (float)sin(heading)};
}
