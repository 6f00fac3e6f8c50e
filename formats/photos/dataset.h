/* Posed photos and a sparse cloud of their scene, from COLMAP or nerfstudio. docs/formats.md has the forms.
 */
#pragma once

#include "formats/photos/lens.h"
#include "formats/scene/transform.h"

enum { MAX_SHOTS = 1 << 20 };

typedef struct {
  char *name; /* of the photo's file, from the dataset's folder of photos */
  Lens lens;
  bool has_no_size; /* the lens is for an image of 1 x 1, and the photo's pixels are square */
  Matrix rotation;  /* from the world to the camera: x right, y down and z forward */
  double position[3];
} Shot;

typedef struct {
  double position[3];
  float colour[3]; /* from 0 to 1 */
} SparsePoint;

typedef struct {
  char *folder; /* of the photos */
  Shot *shots;  /* by name */
  int64_t shot_count;
  SparsePoint *points;
  int64_t point_count;
  bool is_z_up; /* as the form's convention is; COLMAP has none */
} Dataset;

/* `path` is a project's folder or a JSON file. `photos` is optional, and replaces COLMAP's folder `images`.
 * It checks that each photo is there. Free the dataset whatever any of these return. */
bool dataset_read(const char *path, const char *photos, Dataset *dataset);
void dataset_free(Dataset *dataset);

/* A new string, or NULL. An absolute `name` stands for itself. */
char *path_in(const char *folder, const char *name);

/* ---- The readers. They add to a zeroed dataset, and take memory in proportion to the files' lengths. ----
 */

typedef struct {
  File cameras, images, points;
  bool is_binary;
} ColmapFiles;

bool colmap_parse(const ColmapFiles *files, Dataset *dataset);

/* It also reads the cloud that the file names, if any. */
bool nerfstudio_parse(const File *file, Dataset *dataset);

/* Makes room for one more item, which is zeroed and counted. NULL, with a message, if it cannot. */
Shot *dataset_add_shot(Dataset *dataset);
SparsePoint *dataset_add_point(Dataset *dataset);

/* For a path that was saved on Windows. */
void use_forward_slashes(char *name);

/* Whether the sums of their squares fit f32 with room to spare. */
bool is_a_position(const double position[3]);
