/* COLMAP's sparse models. The binary and the text form have the same fields, so one reader takes both. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/photos/dataset.h"
#include "formats/words.h"

/* ---- Records and their fields ---- */

typedef struct {
  const File *file;
  bool is_binary;
  Lines lines;
  Word rest;            /* of the file, or of a text's line */
  uint64_t record, due; /* how many were begun, and how many the file claims */
} Reader;

static bool is_damaged(const Reader *reader, const char *why) {
  return reader->is_binary ? FAILED("%s, record %" PRIu64 ": %s", reader->file->name, reader->record, why)
                           : FAILED_AT_LINE(&reader->lines, "%s", why);
}

static bool take_bytes(Reader *reader, void *to, int64_t count) {
  if (reader->rest.length < count)
    return is_damaged(reader, "the file is cut short");
  memcpy(to, reader->rest.start, count);
  reader->rest = word_after(reader->rest, count);
  return true;
}

static bool take_reals(Reader *reader, double *values, int count) {
  if (reader->is_binary)
    return take_bytes(reader, values, count * (int64_t)sizeof *values);
  for (int i = 0; i < count; i++)
    if (!word_to_number(take_word(&reader->rest), '.', &values[i]))
      return is_damaged(reader, "a number is missing");
  return true;
}

static bool take_unsigned(Reader *reader, int bytes, uint64_t *value) {
  double number;
  *value = 0;
  if (reader->is_binary)
    return take_bytes(reader, value, bytes);
  if (!take_reals(reader, &number, 1))
    return false;
  if (!(number >= 0 && number < ldexp(1, 8 * bytes) && number == floor(number)))
    return is_damaged(reader, "a whole number is out of its range");
  *value = (uint64_t)number;
  return true;
}

static bool take_name(Reader *reader, char **name) {
  Word word = word_trimmed(reader->rest);
  if (reader->is_binary) {
    word = (Word){reader->rest.start, (int64_t)strnlen(reader->rest.start, reader->rest.length)};
    if (word.length == reader->rest.length)
      return is_damaged(reader, "the file is cut short");
    reader->rest = word_after(reader->rest, word.length + 1);
  }
  return ((word.length && *word.start) || is_damaged(reader, "the image has no name")) &&
         ((*name = strndup(word.start, word.length)) || FAILED("out of memory"));
}

/* Of a binary file: a count, and as many items. */
static bool skip_list(Reader *reader, int item_bytes) {
  uint64_t count;
  if (!take_unsigned(reader, 8, &count))
    return false;
  if (count > (uint64_t)reader->rest.length / item_bytes)
    return is_damaged(reader, "the file is cut short");
  reader->rest = word_after(reader->rest, (int64_t)count * item_bytes);
  return true;
}

/* A text opens with a comment such as "# Number of images: 50, mean observations per image: 1400". */
static void take_claim(Reader *reader) {
  const char *colon = memchr(reader->rest.start, ':', reader->rest.length);
  if (!colon || !word_starts_with(reader->rest, "# Number of "))
    return;
  const Word count = word_trimmed(word_after(reader->rest, colon + 1 - reader->rest.start));
  reader->due = 0;
  for (int64_t i = 0; i < count.length && isdigit((unsigned char)count.start[i]); i++)
    reader->due = 10 * reader->due + (count.start[i] - '0');
}

/* People delete records by hand, and leave the comment. But they leave whole lines. */
static bool check_claim(const Reader *reader) {
  const File *file = reader->file;
  if (reader->record >= reader->due)
    return true;
  if (file->bytes[file->length - 1] != '\n')
    return FAILED("%s is cut short: it ends within a line, after %" PRIu64 " of the %" PRIu64
                  " records that it claims",
                  file->name, reader->record, reader->due);
  note("%s has only %" PRIu64 " of the %" PRIu64 " records that it claims", file->name, reader->record,
       reader->due);
  return true;
}

static bool begin_record(Reader *reader) {
  if (reader->is_binary)
    return reader->record++ < reader->due;
  while (take_line(&reader->lines, &reader->rest)) {
    reader->rest = word_trimmed(reader->rest);
    if (reader->rest.length && *reader->rest.start != '#') {
      reader->record++;
      return true;
    }
    take_claim(reader);
  }
  return false;
}

/* ---- The three files ---- */

typedef struct {
  uint64_t id;
  Lens lens;
} Camera;

typedef struct {
  Dataset *dataset;
  Camera *cameras; /* by id, once all are read */
  size_t camera_count;
} Model;

/* A letter for each parameter: f is both focal lengths and x and y one each, u and v are the centre, a digit
 * is a radial coefficient, and p and q are the tangential ones. */
static const struct {
  const char *name, *parameters;
} LENS_MODELS[] = {{"SIMPLE_PINHOLE", "fuv"},
                   {"PINHOLE", "xyuv"},
                   {"SIMPLE_RADIAL", "fuv1"},
                   {"RADIAL", "fuv12"},
                   {"OPENCV", "xyuv12pq"},
                   {"OPENCV_FISHEYE", "xyuv1234"},
                   {"FULL_OPENCV", "xyuv12pq3456"},
                   {"FOV", NULL},
                   {"SIMPLE_RADIAL_FISHEYE", "fuv1"},
                   {"RADIAL_FISHEYE", "fuv12"}};

static double *parameter_of(Lens *lens, char letter) {
  switch (letter) {
  case 'f':
  case 'x':
    return &lens->fx;
  case 'y':
    return &lens->fy;
  case 'u':
    return &lens->cx;
  case 'v':
    return &lens->cy;
  case 'p':
  case 'q':
    return &lens->tangential[letter - 'p'];
  default:
    return &lens->radial[letter - '1'];
  }
}

static bool take_lens_model(Reader *reader, uint64_t *index) {
  *index = 0;
  if (reader->is_binary && !take_unsigned(reader, 4, index))
    return false;
  if (!reader->is_binary)
    for (const Word name = take_word(&reader->rest);
         *index < COUNT_OF(LENS_MODELS) && !word_is(name, LENS_MODELS[*index].name);)
      ++*index;
  return (*index < COUNT_OF(LENS_MODELS) && LENS_MODELS[*index].parameters) ||
         is_damaged(reader, "this camera model is not supported; run `colmap image_undistorter` first");
}

static bool read_camera(Reader *reader, Model *model) {
  uint64_t id, index, width, height;
  if (!take_unsigned(reader, 4, &id) || !take_lens_model(reader, &index) ||
      !take_unsigned(reader, 8, &width) || !take_unsigned(reader, 8, &height))
    return false;
  const char *letters = LENS_MODELS[index].parameters;
  Lens lens = {.width = (double)width,
               .height = (double)height,
               .is_fisheye = strstr(LENS_MODELS[index].name, "FISHEYE")};
  for (const char *letter = letters; *letter; letter++)
    if (!take_reals(reader, parameter_of(&lens, *letter), 1))
      return false;
  if (*letters == 'f')
    lens.fy = lens.fx;
  if (!lens_is_sound(&lens))
    return is_damaged(reader, "the camera's size and focal length must be positive, and its numbers finite");
  model->cameras[model->camera_count++] = (Camera){id, lens};
  return true;
}

static int by_id(const void *a, const void *b) {
  const uint64_t first = ((const Camera *)a)->id, second = ((const Camera *)b)->id;
  return (first > second) - (first < second);
}

static bool set_pose(Shot *shot, const double quat[4], const double translation[3]) {
  const double length = hypot(hypot(quat[0], quat[1]), hypot(quat[2], quat[3]));
  if (!(length > 1e-6 && length < 1e6))
    return false;
  shot->rotation = matrix_of_quat(quat);
  for (int axis = 0; axis < 3; axis++)
    for (int row = 0; row < 3; row++)
      shot->position[axis] -= shot->rotation.at[row][axis] * translation[row];
  return is_a_position(shot->position);
}

/* An image's second line has only numbers. One that ends in a name is the next image, which would be lost. */
static bool skip_observations(Reader *reader) {
  double number;
  if (!take_line(&reader->lines, &reader->rest))
    return true;
  const Word line = word_trimmed(reader->rest);
  int64_t last = line.length;
  while (last && !is_blank(line.start[last - 1]))
    last--;
  return !line.length || *line.start == '#' || word_to_number(word_after(line, last), '.', &number) ||
         is_damaged(reader, "each image needs a second line, which is empty or has its 2D points");
}

static bool read_image(Reader *reader, Model *model) {
  enum { OBSERVATION_BYTES = 24 };
  uint64_t id;
  double quat[4] = {0}, translation[3] = {0};
  Camera wanted;
  Shot *shot = dataset_add_shot(model->dataset);
  if (!shot || !take_unsigned(reader, 4, &id) || !take_reals(reader, quat, 4) ||
      !take_reals(reader, translation, 3) || !take_unsigned(reader, 4, &wanted.id) ||
      !take_name(reader, &shot->name))
    return false;
  const Camera *camera = bsearch(&wanted, model->cameras, model->camera_count, sizeof wanted, by_id);
  if (!camera)
    return is_damaged(reader, "the image's camera is not in the model");
  shot->lens = camera->lens;
  if (!set_pose(shot, quat, translation))
    return is_damaged(reader, "the image's pose is not a rotation and a finite translation");
  if (reader->is_binary)
    return skip_list(reader, OBSERVATION_BYTES);
  return skip_observations(reader);
}

static bool read_point(Reader *reader, Model *model) {
  enum { TRACK_ELEMENT_BYTES = 8 };
  uint64_t id, level;
  double error;
  SparsePoint *point = dataset_add_point(model->dataset);
  if (!point || !take_unsigned(reader, 8, &id) || !take_reals(reader, point->position, 3))
    return false;
  for (int channel = 0; channel < 3; channel++) {
    if (!take_unsigned(reader, 1, &level))
      return false;
    point->colour[channel] = (float)level / 255;
  }
  return (is_a_position(point->position) || is_damaged(reader, "the point is not finite")) &&
         take_reals(reader, &error, 1) && (!reader->is_binary || skip_list(reader, TRACK_ELEMENT_BYTES));
}

static bool read_records(const File *file, bool is_binary, bool (*read)(Reader *, Model *), Model *model) {
  Reader reader = {.file = file,
                   .is_binary = is_binary,
                   .lines = lines_of(file),
                   .rest = {(const char *)file->bytes, (int64_t)file->length}};
  if (is_binary && !take_unsigned(&reader, 8, &reader.due))
    return false;
  while (begin_record(&reader))
    if (!read(&reader, model))
      return false;
  if (!is_binary)
    return check_claim(&reader);
  return !reader.rest.length ||
         FAILED("%s is damaged: it goes on after the %" PRIu64 " records that it claims", file->name,
                reader.due);
}

bool colmap_parse(const ColmapFiles *files, Dataset *dataset) {
  enum { LEAST_CAMERA_BYTES = 16 };
  Model model = {dataset, calloc(files->cameras.length / LEAST_CAMERA_BYTES + 1, sizeof(Camera)), 0};
  bool fine = (model.cameras || FAILED("out of memory")) &&
              read_records(&files->cameras, files->is_binary, read_camera, &model);
  if (fine)
    qsort(model.cameras, model.camera_count, sizeof(Camera), by_id);
  for (size_t i = 1; fine && i < model.camera_count; i++)
    fine = model.cameras[i].id != model.cameras[i - 1].id ||
           FAILED("%s has two cameras with the id %" PRIu64, files->cameras.name, model.cameras[i].id);
  fine = fine && read_records(&files->images, files->is_binary, read_image, &model) &&
         read_records(&files->points, files->is_binary, read_point, &model);
  free(model.cameras);
  return fine;
}
