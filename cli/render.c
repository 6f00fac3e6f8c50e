/* jit3d render: one view of a Gaussian scene, to a PNG file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/png.h"
#include "cli/scene_file.h"
#include "cli/splat_job.h"
#include "cli/verbs.h"

typedef struct {
  const char *scene, *cameras, *output; /* the first two are optional */
  int32_t generated;                    /* how many Gaussians, if there is no `scene` */
  int32_t size[2];                      /* zeros unless it was given */
  float background[3];
  j3d_splat_convention convention;
  bool antialiasing, no_antialiasing;
} Request;

static bool read_background(const Arguments *arguments, float *colour) {
  const char *text = option(arguments, "--background");
  bool fine = !text || required_floats(arguments, "--background", 3, colour);
  for (int i = 0; fine && i < 3; i++)
    fine = (colour[i] >= 0 && colour[i] <= 1) ||
           MISUSED("--background is '%s', but each part must be from 0 to 1; white is 1,1,1", text);
  return fine;
}

static bool read_convention(const char *name, j3d_splat_convention *convention) {
  *convention = name && strcmp(name, "gsplat") == 0 ? J3D_SPLAT_GSPLAT : J3D_SPLAT_INRIA;
  return !name || *convention == J3D_SPLAT_GSPLAT || strcmp(name, "inria") == 0 ||
         MISUSED("--convention is '%s', but must be inria or gsplat", name);
}

static bool read_request(const Arguments *arguments, Request *request) {
  *request = (Request){.scene = arguments->count ? arguments->positional[0] : NULL,
                       .cameras = option(arguments, "--cameras"),
                       .antialiasing = option(arguments, "--antialiasing"),
                       .no_antialiasing = option(arguments, "--no-antialiasing")};
  if (!request->scene == !option(arguments, "--generate"))
    return MISUSED("give either a scene's file or --generate");
  if (!request->cameras && option(arguments, "--view"))
    return MISUSED("--view needs --cameras");
  if (request->antialiasing && request->no_antialiasing)
    return MISUSED("--antialiasing and --no-antialiasing are both given");
  return required_option(arguments, "-o", &request->output) &&
         integer_option(arguments, "--generate", 0, 1, &request->generated) &&
         integer_option(arguments, "--size", 1, 2, request->size) &&
         ((request->size[0] <= MAX_IMAGE_SIDE && request->size[1] <= MAX_IMAGE_SIDE) ||
          MISUSED("--size is '%s', but a side is at most %d", option(arguments, "--size"), MAX_IMAGE_SIDE)) &&
         read_background(arguments, request->background) &&
         read_convention(option(arguments, "--convention"), &request->convention);
}

/* The cameras come first, as a mistake there is found sooner. */
static bool load(const Request *request, const char *view_name, SceneFile *file, View *view) {
  enum { DEFAULT_WIDTH = 1280, DEFAULT_HEIGHT = 720 };
  if ((request->cameras && !view_read(request->cameras, view_name, view)) ||
      !(request->scene ? scene_file_read(request->scene, file)
                       : scene_generate(&file->scene, 1, request->generated, 3) || FAILED("out of memory")))
    return false;
  const bool is_sized = request->size[0];
  const int32_t width = is_sized ? request->size[0] : DEFAULT_WIDTH,
                height = is_sized ? request->size[1] : DEFAULT_HEIGHT;
  if (!request->cameras)
    *view = (View){scene_frame(&file->scene, width, height), width, height};
  else if (is_sized)
    *view = view_resized(view, width, height);
  return true;
}

static bool render(Session *session, const Arguments *arguments, const Request *request,
                   const SceneFile *file, const View *view, SplatJob *job) {
  if (!splat_job_upload(job, session, &file->scene, view, request->convention))
    return false;
  job->desc.fast = option(arguments, "--fast") != NULL;
  job->desc.variant = option(arguments, "--variant");
  job->args.antialiasing = request->antialiasing || (file->antialiased && !request->no_antialiasing);
  return session_tensor(session, request->background, J3D_F32, 1, 3, &job->args.background) &&
         splat_job_start(job, session);
}

static bool count_visible(Session *session, const j3d_tensor *tensor, int64_t *visible) {
  int32_t *radii;
  const bool fine = session_fetch(session, tensor, (void **)&radii);
  *visible = 0;
  for (int64_t row = 0; fine && row < tensor->rows; row++)
    *visible += radii[row * tensor->cols] > 0;
  free(radii);
  return fine;
}

static bool write_picture(Session *session, const SplatJob *job, const char *path) {
  float *planes;
  const bool fine = session_fetch(session, &job->args.image, (void **)&planes) &&
                    png_write(path, planes, job->args.width, job->args.height);
  free(planes);
  return fine;
}

static void report(Session *session, const Request *request, const SplatJob *job, int64_t visible) {
  const j3d_splat_args *args = &job->args;
  if (args->means.rows && !visible)
    note("no Gaussian is in sight, so the picture is the background alone");
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("output", request->output);
    json_integer("width", args->width);
    json_integer("height", args->height);
    json_integer("gaussians", args->means.rows);
    json_integer("visible", visible);
    json_integer("pairs", job->pairs);
    json_integer("sh_degree", job->desc.sh_degree);
    json_bool("antialiasing", args->antialiasing);
    json_string("variant", job->choice.variant);
    json_string("origin", job->choice.origin);
    json_close('}');
  } else {
    printf("%s: %d x %d%s, with %" PRId64 " of %" PRId64 " Gaussians in sight; ", request->output,
           args->width, args->height, args->antialiasing ? ", antialiased" : "", visible, args->means.rows);
    session_print_counts(session);
  }
}

static bool verb_render(Session *session, const Arguments *arguments) {
  Request request;
  SceneFile file = {0};
  View view;
  SplatJob job = {0};
  int64_t visible;
  const bool fine =
      read_request(arguments, &request) && load(&request, option(arguments, "--view"), &file, &view) &&
      render(session, arguments, &request, &file, &view, &job) &&
      count_visible(session, &job.args.radii, &visible) && write_picture(session, &job, request.output);
  if (fine)
    report(session, &request, &job, visible);
  splat_job_end(&job, session);
  scene_free(&file.scene);
  return fine;
}

const Verb VERB_RENDER = {
    .name = "render",
    .run = verb_render,
    .need = NEEDS_DEVICE,
    .most_positional = 1,
    .options = "--target= --generate= --cameras= --view= --size= --background= --antialiasing "
               "--no-antialiasing --fast "
               "--convention= --variant= -o=",
    .usage = " SCENE.ply|SCENE.spz|SCENE.splat|--generate N [--cameras FILE.json [--view NAME]]\n"
             "             [--size W,H] [--background R,G,B] [--antialiasing|--no-antialiasing] [--fast]\n"
             "             [--convention inria|gsplat] [--variant V] -o IMAGE.png",
    .summary = "a picture of a Gaussian scene",
};
