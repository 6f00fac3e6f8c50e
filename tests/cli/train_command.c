/* jit3d train, as a user runs it. */
#include "base/numbers.h"
#include "formats/photos/picture.h"
#include "formats/png.h"
#include "tests/formats/scene_checks.h"
#include "tests/support/listing.h"

/* Four views of an orange wall, with a grey point at each of nine places on it. */
static void save_dataset(void) {
  enum { WIDTH = 16, HEIGHT = 12, PIXELS = WIDTH * HEIGHT };
  float planes[3 * PIXELS];
  for (int i = 0; i < COUNT_OF(planes); i++)
    planes[i] = (float[]){0.9f, 0.6f, 0.2f}[i / PIXELS];
  shell("mkdir -p set/images && cd set && echo 1 PINHOLE 16 12 16 16 8 6 >cameras.txt &&"
        "for i in 0 1 2 3; do printf \"$i 1 0 0 0 0.$i 0 4 1 $i.png\\n\\n\"; done >images.txt &&"
        "for x in -2 0 2; do for y in -1 0 1; do echo 1 $x $y 0 128 128 128 0; done; done >points3D.txt");
  for (int i = 0; i < 4; i++)
    cr_assert(png_write(scratch(text_of("set/images/%d.png", i)), planes, WIDTH, HEIGHT));
}

static Run trained(const char *options) {
  const Run run = shell("jit3d train %s", options);
  cr_assert_eq(run.exit_code, 0, "%s: %s", options, run.err);
  return run;
}

static double psnr_in(const char *json) { return strtod(strchr(strstr(json, "\"psnr\""), ':') + 1, NULL); }

Test(training, the_ready_manifest_covers_the_command) {
  save_dataset();
  expect_covered("jit3d train set --steps 2 -o quick.ply", "train");
  expect_covered("jit3d train set --steps 2 --strategy mcmc -o mcmc.ply", "train");
}

Test(training, no_render_replaces_another) {
  save_dataset();
  shell("cd set && mkdir images/a && mv images/0.png images/a/b.png && mv images/1.png images/aB.png &&"
        "mv images/2.png images/a_b.png && mv images/3.png images/c.png &&"
        "sed -i 's,0.png,a/b.png,; s,1.png,aB.png,; s,2.png,a_b.png,; s,3.png,c.png,' images.txt");
  trained("set --degree 0 --steps 1 --hold-out 2 --renders r -o s.ply");
  cr_assert_str_eq(shell("LC_ALL=C ls r").out, "a_b.png.render.png\na_b.png.render2.png\n");
}

Test(training, the_command_writes_a_scene_renders_and_losses) {
  save_dataset();
  const Run run =
      trained("set --degree 0 --steps 100 --renders r --losses l.csv --checkpoint c --json -o s.ply");
  cr_assert(json_field(run.out, "held_out") == 1 && json_field(run.out, "gaussians") == 9);
  cr_assert_gt(psnr_in(run.out), 14, "%s", run.out);
  CONTAINS(read_whole(scratch("l.csv")).data, "\n100,0.");
  const SceneFile ply = loaded_scene(scratch("s.ply"));
  cr_assert(ply.scene.count == 9 && ply.scene.sh[0] > 0.1 && ply.scene.sh[2] < ply.scene.sh[0]);
  NEAR(ply.scene.means[0], -2, 0.05);

  Picture pair;
  const Text png = read_whole(scratch("r/0.png.render.png"));
  cr_assert(picture_parse(&(File){"render", (unsigned char *)png.data, png.length, false}, &pair));
  cr_assert(pair.width == 32 && picture_at(&pair, 15, 11)[2] == 51 && picture_at(&pair, 24, 6)[0] > 100);
  free(pair.pixels);

  CONTAINS(trained("set --degree 0 --steps 100 --checkpoint c --resume -o s.spz").out, "after 0 steps");
  cr_assert_eq(shell("cp c earlier").exit_code, 0);
  trained("set --degree 0 --steps 1 --checkpoint c -o s.ply");
  cr_assert_eq(shell("cmp earlier c.old").exit_code, 0, "a run without --resume lost the checkpoint");
  cr_assert_eq(loaded_scene(scratch("s.spz")).scene.count, 9);
}

/* Two photos from one place but for rounding, and no points. */
Test(training, a_panorama_in_transforms_json_gives_an_upright_scene) {
  static const char FRAME[] =
      "{\"file_path\": \"images/0.png\", \"transform_matrix\": [[1,0,0,%g], [0,0,-1,0], [0,1,0,0]]}";
  save_dataset();
  write_scratch("set/t.json", text_of("{\"camera_angle_x\": 1, \"frames\": [%s, %s]}", text_of(FRAME, 0.0),
                                      text_of(FRAME, 1e-7)));
  trained("set/t.json --degree 0 --steps 1 --hold-out 0 --max-gaussians 9 -o s.ply");
  const SceneFile ply = loaded_scene(scratch("s.ply"));
  cr_assert_str_eq(ply.axes.letters, "RFU");
  cr_assert_gt(ply.scene.means[1], 0.2);
}

/* The shell makes a job in the background ignore SIGINT, so this sends SIGTERM. */
static Run interrupted(const char *options) {
  return shell("jit3d train set --degree 0 --steps 1000000 %s -o s.ply 2>log & "
               "while kill -0 $! && ! grep -q 'loss 0' log; do sleep 0.05; done; kill $!; wait $!; "
               "status=$?; cat log; rm log; exit $status",
               options);
}

Test(training, an_interrupted_command_resumes) {
  save_dataset();
  const Run first = interrupted("");
  cr_assert_eq(first.exit_code, 128 + 15, "%s", first.out);
  CONTAINS(first.out, "goes on from s.ply.checkpoint");
  cr_assert_neq(shell("test -e s.ply").exit_code, 0);
  const long step = strtol(strstr(first.out, "after step ") + strlen("after step "), NULL, 10);
  CONTAINS(interrupted("").out, "the earlier checkpoint is now s.ply.checkpoint.old");
  CONTAINS(interrupted("").out, "the earlier checkpoint is now s.ply.checkpoint.old2");
  CONTAINS(interrupted("--resume --checkpoint s.ply.checkpoint.old").out,
           text_of("Gaussians at step %ld\n", step));
}

Test(training, a_run_outlives_its_outputs_and_its_readers) {
  save_dataset();
  const Run full = shell("ln -s /dev/full full.ply && jit3d train set --degree 0 --steps 2 -o full.ply");
  cr_assert_eq(full.exit_code, 1);
  CONTAINS(full.err, "No space left");
  CONTAINS(trained("set --degree 0 --steps 2 --checkpoint full.ply.checkpoint --resume -o s.ply").out,
           "after 0 steps");

  /* The reader leaves before the first note. */
  shell("mkfifo gone && { read line <gone; jit3d train set --degree 0 --steps 2 --backend host -o p.ply "
        "2>&1; } | "
        "{ exec <&-; echo >gone; }");
  cr_assert_eq(shell("test -s p.ply.checkpoint").exit_code, 0);

  const Run unsaved = shell("jit3d train set --degree 0 --steps 2 --checkpoint /dev/full -o kept.ply");
  cr_assert_eq(unsaved.exit_code, 1);
  CONTAINS(unsaved.err, "kept.ply is written, but no checkpoint");
  cr_assert_eq(loaded_scene(scratch("kept.ply")).scene.count, 9);
}

Test(train_command, mistakes_are_named_before_training) {
  static const char *const CASES[][2] = {
      {"set -o s.glb", "writes standard .ply and .spz"},
      {"set --strategy default -o s.ply", "must be quick, classic or mcmc"},
      {"set --degree 4 -o s.ply", "at most 3"},
      {"set --hold-out 1 -o s.ply", "every photo is held out"},
      {"set --images images_4 -o s.ply", "0.png is not in set/images_4; 4 of 4"},
      {"set --resume -o s.ply", "no checkpoint s.ply.checkpoint"},
      {"set --checkpoint s.ply -o s.ply", "would replace the checkpoint"},
      {"set --checkpoint set/images/0.png -o s.ply", "is not a checkpoint"},
      {"set --losses set/images/1.png -o s.ply", "would replace the input"},
      {"set --renders set/images.txt -o s.ply", "cannot make the folder"}};
  save_dataset();
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const Run run = shell("jit3d train %s", CASES[i][0]);
    cr_assert_neq(run.exit_code, 0, "%s", CASES[i][0]);
    CONTAINS(run.err, CASES[i][1]);
  }
}

Test(long_training, a_step_is_benchmarked) {
  const Run run = shell("jit3d bench train/objects2k/step --backend host");
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  cr_assert_eq(json_field(run.out, "gaussians"), 2000);
}

#ifndef __SANITIZE_ADDRESS__
Test(long_training, real_photos) {
  const Run run =
      trained(text_of("'%s' --steps 300 --downscale 16 --json -o s.ply", shared_file("splat/data/plush")));
  cr_assert_gt(psnr_in(run.out), 20, "%s", run.out);
}
#endif
