#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/verbs.h"

#define COMMON_OPTIONS "--backend= --cache= --json --help -h "

typedef struct {
  const char *name;
  bool (*run)(Session *session, const Arguments *arguments);
  Need need;
  int least_positional, most_positional;
  const char *options, *usage, *summary; /* a verb without a summary is not listed */
} Verb;

static const Verb VERBS[] = {
    {"info", verb_info, NEEDS_TARGET, 0, 0, "--target=", "", "the device, compiler, cache and templates"},
    {"emit", verb_emit, NEEDS_TARGET, 1, MAX_ARGUMENTS, "--target=", " KERNEL [NAME=VALUE...]",
     "print the source generated from a template"},
    {"warm", verb_warm, NEEDS_TARGET, 1, 1,
     "--target=+ --jobs= --deadline=", " MANIFEST.yaml [--target T]... [--jobs N] [--deadline SECONDS]",
     "compile a manifest's kernels into the cache; with --target, no GPU is needed"},
    {"tune", verb_tune, NEEDS_DEVICE, 1, 1, "--target= --jobs= --deadline= --budget= --force --verbose",
     " MANIFEST.yaml [--budget SECONDS] [--jobs N] [--deadline SECONDS] [--force] [--verbose]",
     "time every variant of a manifest's problems and store the winners"},
    {"cache", verb_cache, NEEDS_CACHE, 1, 1, "--target=", " list|verify",
     "show the cache's winners and binaries, or check its binaries"},
    {"bench", verb_bench, NEEDS_DEVICE, 0, MAX_ARGUMENTS, "--target= --data= --variant=+",
     " [PATTERN]... [--data DIR] [--variant V]...", "check and time the workloads, a JSON line each"},
    {"demo", verb_demo, NEEDS_DEVICE, 0, 1, "--target= --columns=", " [CLOUD [--columns N]]",
     "convolve a LiDAR sweep from a cold cache, then from a warm one"},
    {"conv", verb_conv, NEEDS_DEVICE, 1, 1,
     "--target= --features= --weight= --bias= --dtype= --dilation= --shape= --variant= -o=",
     " COORDS.npy --features F.npy --weight W.npy [--bias B.npy] [--dtype f16|bf16|f32]\n"
     "             [--dilation D,...] [--shape S,...] [--variant V] -o OUT.npy",
     "submanifold convolution"},
    {"bev", verb_bev, NEEDS_DEVICE, 1, 1,
     "--target= --features= --grid= --dtype= --channels-first --variant= -o=",
     " COORDS.npy --features F.npy --grid B,Z,X,Y [--dtype f16|bf16|f32] [--channels-first]\n"
     "             [--variant V] -o OUT.npy",
     "sum the features of points, given as x, y, z, batch, in the cells of a grid"},
    {"fps", verb_fps, NEEDS_DEVICE, 1, 1,
     "--target= -m= --start= --pad --dtype= --dims= --columns= --cloud= --variant= -o=",
     " CLOUD -m M [--start I] [--pad] [--dtype f32|f64] [--dims D] [--columns N]\n"
     "             [--variant V] [--cloud SAMPLES.ply] -o INDICES.npy|SAMPLES.ply",
     "farthest point sampling of a .npy, .bin, .ply, .pcd, .xyz or .csv file"},
    {"voxelize", verb_voxelize, NEEDS_DEVICE, 1, 1,
     "--target= --voxel= --range= --max-voxels= --max-points= --means= --xyz --columns= -o=",
     " CLOUD --voxel X,Y,Z --range X0,Y0,Z0,X1,Y1,Z1 [--max-voxels N]\n"
     "             [--means MEANS.npy] [--max-points N] [--xyz] [--columns N] -o COORDS.npy",
     "the voxels that hold a cloud's points, as sample, z, y, x"},
    {"render", verb_render, NEEDS_DEVICE, 0, 1,
     "--target= --generate= --cameras= --view= --size= --background= --antialiasing --no-antialiasing --fast "
     "--convention= --variant= -o=",
     " SCENE.ply|SCENE.spz|SCENE.splat|--generate N [--cameras FILE.json [--view NAME]]\n"
     "             [--size W,H] [--background R,G,B] [--antialiasing|--no-antialiasing] [--fast]\n"
     "             [--convention inria|gsplat] [--variant V] -o IMAGE.png",
     "a picture of a Gaussian scene"},
    {"worker", verb_worker, NEEDS_TARGET, 0, 0, "--target=", "", NULL},
    {"device-worker", verb_worker, NEEDS_DEVICE, 0, 0, "--target=", "", NULL},
};

static void print_help(FILE *to, const Verb *only) {
  fputs("Usage:\n", to);
  for (const Verb *verb = VERBS; verb < VERBS + COUNT_OF(VERBS); verb++)
    if (verb->summary && (!only || verb == only))
      fprintf(to, "  jit3d %s%s\n      %s\n", verb->name, verb->usage, verb->summary);
  fputs("\nEvery verb takes:\n"
        "  --backend cuda|hip|host   default: cuda, or host if there is no GPU\n"
        "  --target T                sm_90a, gfx942, ...: what to compile for, or what host stands in for\n"
        "  --cache FILE              default: JIT3D_CACHE, else ~/.cache/jit3d/cache.db\n"
        "  --json                    print one JSON object\n",
        to);
}

static bool run(const Verb *verb, int count, char **words) {
  char known[256];
  Arguments arguments;
  snprintf(known, sizeof known, COMMON_OPTIONS "%s", verb->options);
  if (!arguments_parse(count, words, known, &arguments))
    return false;
  if (option(&arguments, "--help") || option(&arguments, "-h")) {
    print_help(stdout, verb);
    return true;
  }
  if (arguments.count < verb->least_positional)
    return MISUSED("an argument is missing");
  if (arguments.count > verb->most_positional)
    return MISUSED("unexpected argument '%s'", arguments.positional[verb->most_positional]);
  Session session = {0};
  const bool fine = session_open(&session, &arguments, verb->need) && verb->run(&session, &arguments);
  session_close(&session);
  show_progress(NULL, 0, 0);
  return fine &&
         ((fflush(stdout) == 0 && !ferror(stdout)) || FAILED("cannot write the output: %s", strerror(errno)));
}

int main(int count, char **words) {
  signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, which cleans up after itself */
  const char *name = count > 1 ? words[1] : "";
  if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
    print_help(stdout, NULL);
    return 0;
  }
  if (!strcmp(name, "--version")) {
    printf("jit3d %s\n", j3d_version());
    return 0;
  }
  for (const Verb *verb = VERBS; verb < VERBS + COUNT_OF(VERBS); verb++) {
    if (strcmp(verb->name, name) != 0)
      continue;
    if (run(verb, count - 2, words + 2))
      return 0;
    note("%s", failure_message());
    if (failure_exit_code() == EXIT_WRONG_CALL)
      fprintf(stderr, "Usage: jit3d %s%s\n", verb->name, verb->usage);
    return failure_exit_code();
  }
  if (*name)
    note("unknown verb '%s'", name);
  print_help(stderr, NULL);
  return EXIT_WRONG_CALL;
}
