#include "formats/scene/axes.h"

#include <string.h>

#include "formats/io/report.h"

bool axes_with_up(const char *up, Axes *axes) {
  static const struct {
    const char *up;
    Axes axes;
  } CHOICES[] = {{"x", {"URF"}},  {"-x", {"DLF"}}, {"y", {"RUB"}},
                 {"-y", {"RDF"}}, {"z", {"RFU"}},  {"-z", {"RBD"}}};
  for (int i = 0; i < COUNT_OF(CHOICES); i++)
    if (strcasecmp(up + (*up == '+'), CHOICES[i].up) == 0) {
      *axes = CHOICES[i].axes;
      return true;
    }
  return MISUSED("--up is '%s', but must be x, y, z, -x, -y or -z", up);
}

/* The camera's axis that a letter lies along, and whether it runs against that. */
static int camera_axis(char letter, bool *is_reversed) {
  static const char LETTERS[] = "RDFLUB";
  const int place = (int)(strchr(LETTERS, letter) - LETTERS);
  *is_reversed = place >= 3;
  return place % 3;
}

void axes_from_camera(Axes axes, double vector[3]) {
  const double given[3] = {vector[0], vector[1], vector[2]};
  for (int axis = 0; axis < 3; axis++) {
    bool is_reversed;
    const double along = given[camera_axis(axes.letters[axis], &is_reversed)];
    vector[axis] = is_reversed ? -along : along;
  }
}

void axes_to_camera(Axes axes, double vector[3]) {
  const double given[3] = {vector[0], vector[1], vector[2]};
  for (int axis = 0; axis < 3; axis++) {
    bool is_reversed;
    const int along = camera_axis(axes.letters[axis], &is_reversed);
    vector[along] = is_reversed ? -given[axis] : given[axis];
  }
}
