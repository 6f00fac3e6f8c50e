/* jit3d convert: a Gaussian scene in any format, to PLY or SPZ. */
#include <inttypes.h>
#include <string.h>

#include "cli/verbs.h"
#include "formats/scene/srgb.h"
#include "formats/scene/transform.h"
#include "formats/scene/writers.h"

typedef struct {
  const char *output;
  bool is_spz, has_up, keeps_axes;
  Axes axes; /* from --up */
  int32_t most_degree, spz_version;
} Request;

static bool read_format(const char *format, Request *request) {
  const char *path = request->output;
  request->is_spz = format ? strcmp(format, "spz") == 0 : has_extension(path, ".spz");
  if (format)
    return request->is_spz || strcmp(format, "ply") == 0 ||
           MISUSED("--format is '%s', but must be ply or spz", format);
  return request->is_spz || (has_extension(path, ".ply") && !has_extension(path, ".compressed.ply")) ||
         MISUSED("convert writes standard .ply and .spz; name %s so, or give --format", path);
}

static bool read_request(const Arguments *arguments, Request *request) {
  const char *up = option(arguments, "--up"), *version = option(arguments, "--spz-version");
  *request = (Request){.has_up = up,
                       .keeps_axes = option(arguments, "--keep-axes"),
                       .most_degree = MAX_DEGREE,
                       .spz_version = 3};
  if (up && request->keeps_axes)
    return MISUSED("--up and --keep-axes are both given");
  return required_option(arguments, "-o", &request->output) &&
         read_format(option(arguments, "--format"), request) && (!up || axes_with_up(up, &request->axes)) &&
         integer_option(arguments, "--degree", 0, 1, &request->most_degree) &&
         integer_option(arguments, "--spz-version", 2, 1, &request->spz_version) &&
         (request->spz_version <= 4 || MISUSED("--spz-version is '%s', but must be 2, 3 or 4", version)) &&
         (!version || request->is_spz || MISUSED("--spz-version is given, but the output is PLY"));
}

/* The constant colour is encoded, and the harmonics scaled by the curve's slope about it. */
static void encode_as_srgb(const SceneFile *file) {
  const double half_width = 0.05;
  for (int64_t row = 0; row < file->scene.count; row++)
    for (int channel = 0; channel < 3; channel++) {
      float *constant = &scene_file_harmonic(file, row, 0)[channel];
      const double light = colour_of_harmonic(*constant), low = fmax(light - half_width, 0);
      const double slope = (srgb_of_linear(low + 2 * half_width) - srgb_of_linear(low)) / (2 * half_width);
      *constant = harmonic_of_colour(light > 0 ? srgb_of_linear(light) : slope * light);
      for (int k = 1; k < harmonics_up_to(file->scene.sh_degree); k++)
        scene_file_harmonic(file, row, k)[channel] *= (float)slope;
    }
}

typedef struct {
  Axes input_axes;
  int degree;
  int64_t gaussians;
  Losses losses;
} Outcome;

static bool convert(const Request *request, SceneFile *file, Outcome *outcome) {
  Losses *losses = &outcome->losses;
  outcome->input_axes = file->axes = request->has_up ? request->axes : file->axes;
  outcome->degree = (int)min_i64(file->scene.sh_degree, request->most_degree);
  outcome->gaussians = file->scene.count;
  if (*file->skipped)
    add_loss(losses, "the rest of the input: %s", file->skipped);
  if (outcome->degree < file->scene.sh_degree)
    add_loss(losses, "harmonics above degree %d", outcome->degree);
  if (file->is_linear) {
    add_loss(losses, "blending in linear light: the colours become sRGB, so they mix a little darker");
    encode_as_srgb(file);
  }
  const Axes usual = request->is_spz ? SPZ_AXES : PLY_AXES;
  if (!request->keeps_axes)
    scene_turn(file, usual);
  else if (strcmp(file->axes.letters, usual.letters) != 0 &&
           (request->is_spz || strcmp(file->axes.letters, Z_UP_AXES.letters) != 0))
    add_loss(losses, "that the axes are %s: readers will take them for %s", file->axes.letters,
             usual.letters);
  return request->is_spz ? spz_write_scene(request->output, file, outcome->degree, request->spz_version,
                                           &outcome->gaussians, losses)
                         : ply_write_scene(request->output, file, outcome->degree);
}

static void report_json(Session *session, const Request *request, const SceneFile *file,
                        const Outcome *outcome) {
  json_open(NULL, '{');
  session_describe(session);
  json_text("output", request->output);
  json_int("gaussians", outcome->gaussians);
  json_int("sh_degree", outcome->degree);
  json_bool("antialiasing", file->antialiased);
  json_text("input_axes", outcome->input_axes.letters);
  json_text("output_axes", file->axes.letters);
  json_open("not_kept", '[');
  for (int i = 0; i < outcome->losses.count; i++)
    json_text(NULL, outcome->losses.lines[i]);
  json_close(']');
  json_close('}');
}

static void report_text(const Request *request, const SceneFile *file, const Outcome *outcome) {
  printf("%s: %" PRId64 " Gaussians of degree %d%s", request->output, outcome->gaussians, outcome->degree,
         file->antialiased ? ", antialiased" : "");
  if (strcmp(outcome->input_axes.letters, file->axes.letters) != 0)
    printf(", turned from %s axes to %s", outcome->input_axes.letters, file->axes.letters);
  putchar('\n');
  for (int i = 0; i < outcome->losses.count; i++)
    printf("  not kept: %s\n", outcome->losses.lines[i]);
}

static bool verb_convert(Session *session, const Arguments *arguments) {
  Request request;
  SceneFile file = {0};
  Outcome outcome = {0};
  const bool fine = read_request(arguments, &request) && scene_file_read(arguments->positional[0], &file) &&
                    convert(&request, &file, &outcome);
  if (fine && session->json)
    report_json(session, &request, &file, &outcome);
  else if (fine)
    report_text(&request, &file, &outcome);
  scene_free(&file.scene);
  return fine;
}

const Verb VERB_CONVERT = {
    .name = "convert",
    .run = verb_convert,
    .need = NEEDS_CACHE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --up= --keep-axes --degree= --format= --spz-version= -o=>",
    .usage = " SCENE [--up AXIS|--keep-axes] [--degree D] [--format ply|spz] [--spz-version 2|3|4]\n"
             "             -o SCENE.ply|SCENE.spz",
    .summary = "a Gaussian scene in another format, and what that cannot keep",
};
