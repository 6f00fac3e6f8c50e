#include "formats/photos/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *path_in(const char *folder, const char *name) {
  char *path;
  if (*name == '/')
    return strdup(name);
  return asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path;
}

void use_forward_slashes(char *name) {
  while ((name = strchr(name, '\\')))
    *name = '/';
}

bool is_a_position(const double position[3]) {
  return fabs(position[0]) + fabs(position[1]) + fabs(position[2]) < 1e15;
}

/* The array's capacity is the power of two at or above its count. */
static void *with_room_for_another(void *items, int64_t count, size_t item_bytes) {
  char *grown = count & (count - 1) ? items : realloc(items, max_i64(2 * count, 1) * item_bytes);
  if (grown)
    memset(grown + count * item_bytes, 0, item_bytes);
  else
    record_failure(1, "out of memory");
  return grown;
}

Shot *dataset_add_shot(Dataset *dataset) {
  if (dataset->shot_count == MAX_SHOTS) {
    record_failure(1, "a dataset has at most %d photos", MAX_SHOTS);
    return NULL;
  }
  Shot *shots = with_room_for_another(dataset->shots, dataset->shot_count, sizeof *shots);
  return shots ? &(dataset->shots = shots)[dataset->shot_count++] : NULL;
}

SparsePoint *dataset_add_point(Dataset *dataset) {
  SparsePoint *points = with_room_for_another(dataset->points, dataset->point_count, sizeof *points);
  return points ? &(dataset->points = points)[dataset->point_count++] : NULL;
}

void dataset_free(Dataset *dataset) {
  for (int64_t i = 0; i < dataset->shot_count; i++)
    free(dataset->shots[i].name);
  free(dataset->shots);
  free(dataset->points);
  free(dataset->folder);
  *dataset = (Dataset){0};
}

/* ---- Finding the files ---- */

enum { MODEL_BYTES = 32 };

static bool is_file(const char *folder, const char *name) {
  char *path = path_in(folder, name);
  struct stat status;
  const bool is_there = path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
  free(path);
  return is_there;
}

static bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A model is named by its place in the folder, as in "sparse/0/". NULL if there is none. */
static const char *model_extension(const char *folder, const char *model) {
  static const char *const EXTENSIONS[] = {"bin", "txt"};
  char cameras[2 * MODEL_BYTES];
  for (int i = 0; i < COUNT_OF(EXTENSIONS); i++)
    if (snprintf(cameras, sizeof cameras, "%scameras.%s", model, EXTENSIONS[i]) && is_file(folder, cameras))
      return EXTENSIONS[i];
  return NULL;
}

static bool read_model(const char *folder, const char *model, Dataset *dataset) {
  static const char *const STEMS[] = {"cameras", "images", "points3D"};
  const char *extension = model_extension(folder, model);
  ColmapFiles files = {.is_binary = strcmp(extension, "bin") == 0};
  File *const parts[] = {&files.cameras, &files.images, &files.points};
  char *paths[COUNT_OF(parts)] = {0};
  bool fine = true;
  for (int i = 0; fine && i < COUNT_OF(parts); i++) {
    if (asprintf(&paths[i], "%s/%s%s.%s", folder, model, STEMS[i], extension) < 0)
      paths[i] = NULL;
    fine = (paths[i] || FAILED("out of memory")) && file_open(paths[i], parts[i]);
  }
  fine = fine && colmap_parse(&files, dataset);
  for (int i = 0; i < COUNT_OF(parts); i++) {
    file_close(parts[i]);
    free(paths[i]);
  }
  return fine;
}

/* Advances `number` to that of the next model, over any that were deleted. */
static bool find_numbered_model(const char *folder, const char *parent, int *number,
                                char model[MODEL_BYTES]) {
  enum { LONGEST_GAP = 100 };
  for (const int end = *number + LONGEST_GAP; *number < end; ++*number)
    if (snprintf(model, MODEL_BYTES, "%s%d/", parent, *number) && model_extension(folder, model))
      return true;
  return false;
}

/* Where COLMAP cannot join all the photos it writes several models, and the first may be a scrap. */
static bool read_largest_model(const char *folder, const char *parent, Dataset *dataset) {
  char model[MODEL_BYTES];
  int count = 0, largest = 0;
  for (int number = 0; find_numbered_model(folder, parent, &number, model); number++, count++) {
    Dataset other = {0};
    const bool fine = read_model(folder, model, &other);
    if (other.shot_count > dataset->shot_count) {
      const Dataset smaller = *dataset;
      *dataset = other;
      other = smaller;
      largest = number;
    }
    dataset_free(&other);
    if (!fine)
      return false;
  }
  if (count > 1)
    note("%s has %d models that COLMAP could not join; taking %s%d/, which has the most photos", folder,
         count, parent, largest);
  return true;
}

/* The folder may lie below its project's, as deep as nerfstudio's colmap/sparse/0. */
static bool find_colmap_photos(const char *folder, bool is_project, const char *photos, Dataset *dataset) {
  static const char *const PLACES[] = {"images", "../images", "../../images", "../../../images"};
  for (int i = 0; !photos && !is_project && i < COUNT_OF(PLACES); i++) {
    char *path = path_in(folder, PLACES[i]);
    photos = path && is_folder(path) ? PLACES[i] : NULL;
    free(path);
  }
  dataset->folder = path_in(folder, photos ? photos : PLACES[0]);
  return dataset->folder || FAILED("out of memory");
}

/* Gives the length of the name's first folder with its slash, or 0, and where that starts. */
static int top_folder(const Shot *shot, const char **start) {
  *start = shot->name + strspn(shot->name, "./");
  const char *slash = strchr(*start, '/');
  return slash ? (int)(slash + 1 - *start) : 0;
}

/* nerfstudio keeps smaller copies of `images/` in folders beside it. The first photo moves last, since the
 * others are compared with it. */
static bool move_photos_to(const char *photos, Dataset *dataset) {
  for (int64_t i = 0; i < dataset->shot_count; i++)
    use_forward_slashes(dataset->shots[i].name);
  for (int64_t i = dataset->shot_count - 1; i >= 0; i--) {
    Shot *shot = &dataset->shots[i];
    const char *name, *first;
    const int length = top_folder(shot, &name);
    if (top_folder(dataset->shots, &first) != length || strncmp(name, first, length) != 0)
      return FAILED("%s can replace one folder of photos, but %s and %s are in two", photos, first, name);
    char *moved = path_in(photos, name + length);
    if (!moved)
      return FAILED("out of memory");
    free(shot->name);
    shot->name = moved;
  }
  return true;
}

static bool read_nerfstudio(const char *path, const char *photos, Dataset *dataset) {
  if (has_extension(path, ".bin") || has_extension(path, ".txt") || has_extension(path, ".db"))
    return FAILED("%s is not a JSON file; of a COLMAP project, give the folder", path);
  const char *slash = strrchr(path, '/');
  dataset->folder = slash ? strndup(path, slash - path) : strdup(".");
  File file = {0};
  const bool fine = (dataset->folder || FAILED("out of memory")) && file_open(path, &file) &&
                    nerfstudio_parse(&file, dataset) && (!photos || move_photos_to(photos, dataset));
  file_close(&file);
  return fine;
}

static bool read_folder(const char *folder, const char *photos, Dataset *dataset) {
  const char *const json = is_file(folder, "transforms.json")         ? "transforms.json"
                           : is_file(folder, "transforms_train.json") ? "transforms_train.json"
                                                                      : NULL;
  char model[MODEL_BYTES];
  if (find_numbered_model(folder, "sparse/", &(int){0}, model))
    return read_largest_model(folder, "sparse/", dataset) &&
           find_colmap_photos(folder, true, photos, dataset);
  if (model_extension(folder, "sparse/"))
    return read_model(folder, "sparse/", dataset) && find_colmap_photos(folder, true, photos, dataset);
  if (model_extension(folder, ""))
    return read_model(folder, "", dataset) && find_colmap_photos(folder, false, photos, dataset);
  if (!json && find_numbered_model(folder, "", &(int){0}, model))
    return read_largest_model(folder, "", dataset) && find_colmap_photos(folder, false, photos, dataset);
  if (!json)
    return FAILED("%s has neither a COLMAP model (sparse/0/cameras.bin or .txt) nor a transforms.json",
                  folder);
  char *path = path_in(folder, json);
  const bool fine = (path || FAILED("out of memory")) && read_nerfstudio(path, photos, dataset);
  free(path);
  return fine;
}

/* Takes the first `length` bytes of the name with a picture's extension, if there is such a file. */
static bool find_with_extension(const char *folder, int length, Shot *shot) {
  static const char *const EXTENSIONS[] = {"png", "jpg", "jpeg", "PNG", "JPG", "JPEG"};
  for (int i = 0; i < COUNT_OF(EXTENSIONS); i++) {
    char *other;
    if (asprintf(&other, "%.*s.%s", length, shot->name, EXTENSIONS[i]) < 0)
      return false;
    if (is_file(folder, other)) {
      free(shot->name);
      shot->name = other;
      return true;
    }
    free(other);
  }
  return false;
}

/* Blender's scenes leave the extension out, and a folder of copies may have them in another format. */
static bool find_photo(const char *folder, bool has_copies, Shot *shot) {
  if (is_file(folder, shot->name))
    return true;
  use_forward_slashes(shot->name);
  const char *dot = strrchr(shot->name, '.');
  return is_file(folder, shot->name) || find_with_extension(folder, (int)strlen(shot->name), shot) ||
         (has_copies && dot && !strchr(dot, '/') &&
          find_with_extension(folder, (int)(dot - shot->name), shot));
}

static bool find_photos(const Dataset *dataset, bool has_copies) {
  const char *first = NULL;
  int64_t missing = 0;
  for (Shot *shot = dataset->shots; shot < dataset->shots + dataset->shot_count; shot++)
    if (!find_photo(dataset->folder, has_copies, shot) && !missing++)
      first = shot->name;
  return !missing || FAILED("the photo %s is not in %s; %" PRId64 " of %" PRId64 " are missing", first,
                            dataset->folder, missing, dataset->shot_count);
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const Shot *)a)->name, ((const Shot *)b)->name);
}

bool dataset_read(const char *path, const char *photos, Dataset *dataset) {
  *dataset = (Dataset){0};
  if (!(is_folder(path) ? read_folder : read_nerfstudio)(path, photos, dataset))
    return false;
  if (!dataset->shot_count)
    return FAILED("%s has no posed photo", path);
  qsort(dataset->shots, dataset->shot_count, sizeof *dataset->shots, by_name);
  return find_photos(dataset, photos);
}
