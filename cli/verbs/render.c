/* jit3d render: one view of a Gaussian scene, to a PNG file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/jobs/splat_job.h"
#include "cli/verbs.h"
#include "formats/png.h"
#include "formats/scene/harmonics.h"
#include "formats/scene/scene_file.h"
#include "formats/scene/srgb.h"

typedef struct {
  const char *scene, *cameras, *output; /* the first two are optional */
  int32_t generated;                    /* how many Gaussians, if there is no `scene` */
  int32_t size[2];                      /* zeros unless it was given */
  float background[3];
  bool has_up;
  Axes axes; /* from --up */
  j3d_splat_convention convention;
  j3d_splat_camera_model camera_model;
  bool antialiasing, no_antialiasing;
} Request;

static bool read_convention(const char *name, j3d_splat_convention *convention) {
  *convention = name && strcmp(name, "gsplat") == 0 ? J3D_SPLAT_GSPLAT : J3D_SPLAT_INRIA;
  return !name || *convention == J3D_SPLAT_GSPLAT || strcmp(name, "inria") == 0 ||
         MISUSED("--convention is '%s', but must be inria or gsplat", name);
}

static bool read_camera_model(const Arguments *arguments, Request *request) {
  const char *name = option(arguments, "--camera-model");
  if (!name || strcmp(name, "pinhole") == 0)
    return true;
  if (strcmp(name, "ortho") != 0 && strcmp(name, "fisheye") != 0)
    return MISUSED("--camera-model is '%s', but must be pinhole, ortho or fisheye", name);
  if (!request->cameras)
    return MISUSED("--camera-model %s needs --cameras", name);
  if (option(arguments, "--convention") && request->convention != J3D_SPLAT_GSPLAT)
    return MISUSED("--camera-model %s needs gsplat's convention", name);
  request->camera_model = strcmp(name, "ortho") == 0 ? J3D_SPLAT_ORTHO : J3D_SPLAT_FISHEYE;
  request->convention = J3D_SPLAT_GSPLAT;
  return true;
}

static bool read_up(const char *up, Request *request) {
  request->has_up = up;
  request->axes = CAMERA_AXES;
  return !up || axes_with_up(up, &request->axes);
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
         background_option(arguments, request->background) && read_up(option(arguments, "--up"), request) &&
         read_convention(option(arguments, "--convention"), &request->convention) &&
         read_camera_model(arguments, request);
}

static bool read_scene(const Request *request, SceneFile *file) {
  file->axes = CAMERA_AXES;
  return request->scene ? scene_file_read(request->scene, file)
                        : scene_generate(&file->scene, 1, request->generated, 3) || FAILED("out of memory");
}

static bool load_with_own_camera(const Request *request, SceneFile *file, View *view) {
  static const int32_t DEFAULT_SIZE[] = {1280, 720};
  const int32_t *size = request->size[0] ? request->size : DEFAULT_SIZE;
  return read_scene(request, file) &&
         view_of_scene(&file->scene, request->has_up ? request->axes : file->axes, size[0], size[1], view);
}

/* The cameras are tried before the scene is read, as a mistake there is found sooner. */
static bool load_with_cameras(const Request *request, const char *view_name, SceneFile *file, View *view) {
  File cameras;
  bool fine = file_open(request->cameras, &cameras) && view_parse(&cameras, view_name, view) &&
              read_scene(request, file);
  Placement placement = placement_at(file->origin);
  placement.axes = request->axes;
  fine = fine && view_parse_placed(&cameras, view_name, placement, view);
  if (fine && request->size[0])
    *view = view_resized(view, request->size[0], request->size[1]);
  file_close(&cameras);
  return fine;
}

static bool render(Session *session, const Arguments *arguments, const Request *request,
                   const SceneFile *file, const View *view, SplatJob *job) {
  if (!splat_job_upload(job, session, &file->scene, view, request->convention))
    return false;
  job->desc.camera_model = request->camera_model;
  job->desc.fast = option(arguments, "--fast") != NULL;
  job->desc.variant = option(arguments, "--variant");
  job->args.antialiasing = request->antialiasing || (file->antialiased && !request->no_antialiasing);
  float background[3];
  for (int i = 0; i < 3; i++)
    background[i] = file->is_linear ? (float)linear_of_srgb(request->background[i]) : request->background[i];
  return session_tensor(session, background, J3D_F32, 1, 3, &job->args.background) &&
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

static bool write_picture(Session *session, const SplatJob *job, bool is_linear, const char *path) {
  const j3d_tensor *image = &job->args.image;
  float *planes;
  bool fine = session_fetch(session, image, (void **)&planes);
  for (int64_t i = 0; fine && is_linear && i < image->rows * image->cols; i++)
    planes[i] = (float)srgb_of_linear(planes[i]);
  fine = fine && png_write(path, planes, job->args.width, job->args.height);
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
    json_text("output", request->output);
    json_int("width", args->width);
    json_int("height", args->height);
    json_int("gaussians", args->means.rows);
    json_int("visible", visible);
    json_int("pairs", job->pairs);
    json_int("sh_degree", job->desc.sh_degree);
    json_bool("antialiasing", args->antialiasing);
    json_text("variant", job->choice.variant);
    json_text("origin", job->choice.origin);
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
  const bool fine = read_request(arguments, &request) &&
                    (request.cameras ? load_with_cameras(&request, option(arguments, "--view"), &file, &view)
                                     : load_with_own_camera(&request, &file, &view)) &&
                    render(session, arguments, &request, &file, &view, &job) &&
                    count_visible(session, &job.args.radii, &visible) &&
                    write_picture(session, &job, file.is_linear, request.output);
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
    .options = "--target= --generate= --cameras= --view= --up= --size= --background= --antialiasing "
               "--no-antialiasing --fast "
               "--convention= --camera-model= --variant= -o=>",
    .usage =
        " SCENE|--generate N [--cameras FILE.json [--view NAME] [--camera-model pinhole|ortho|fisheye]]\n"
        "             [--size W,H] [--background R,G,B] [--antialiasing|--no-antialiasing] [--fast]\n"
        "             [--up AXIS] [--convention inria|gsplat] [--variant V] -o IMAGE.png",
    .summary = "a picture of a Gaussian scene",
};
