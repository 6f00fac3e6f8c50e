/* Posed photos: COLMAP's models, transforms.json, JPEG and PNG, and lenses. */
#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

#include "formats/photos/photos.h"
#include "tests/formats/scene_checks.h"

enum { WIDTH = 64, HEIGHT = 48 };

static Picture blank_picture(int width, int height) {
  Picture picture = {0};
  cr_assert(picture_allocate(&picture, width, height));
  memset(picture.pixels, 255, (size_t)width * height * PICTURE_CHANNELS);
  return picture;
}

static void save_png(const char *name, int width, int height, const uint8_t rgba[PICTURE_CHANNELS]) {
  const Picture picture = blank_picture(width, height);
  for (int i = 0; i < width * height * PICTURE_CHANNELS; i++)
    picture.pixels[i] = rgba[i % PICTURE_CHANNELS];
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGBA};
  cr_assert(png_image_write_to_file(&image, scratch(name), false, keep(picture.pixels), 0, NULL));
}

static const uint8_t HALF_CLEAR[] = {200, 100, 0, 128};
static const char CAMERAS[] =
    "# a comment\n7 PINHOLE 128 96 100 120 64 50\n3 SIMPLE_RADIAL 20 30 25 10 15 0\n";
static const char IMAGES[] = "2 1 0 0 0 0 0 4 3 b c.png\n\n1 1 0 0 1 1 2 3 7 a.png\n1.5 2.5 -1\n";
static const char POINTS[] = "9 1 2 3 255 51 0 0.5 1 0 2 0\n";

static void save_colmap(const char *cameras, const char *images, const char *points) {
  shell("mkdir -p images sparse/0");
  write_scratch("sparse/0/cameras.txt", cameras);
  write_scratch("sparse/0/images.txt", images);
  write_scratch("sparse/0/points3D.txt", points);
  save_png("images/a.png", WIDTH, HEIGHT, HALF_CLEAR);
  save_png("images/b c.png", 20, 30, HALF_CLEAR);
}

typedef struct {
  Dataset dataset;
  Photos photos;
} Loaded;

static bool load(const char *path, int downscale, Loaded *loaded) {
  *loaded = (Loaded){0};
  return dataset_read(path, NULL, &loaded->dataset) &&
         photos_load(&loaded->dataset, downscale, &loaded->photos);
}

static void unload(Loaded *loaded) {
  photos_free(&loaded->photos);
  dataset_free(&loaded->dataset);
}

static void expect_refused(const char *fragment) {
  Loaded loaded;
  cr_assert_not(load(scratch("."), 1, &loaded), "expected: %s", fragment);
  CONTAINS(failure_message(), fragment);
  unload(&loaded);
}

/* A quarter turn about z and then (1, 2, 3), with a lens that was calibrated at four times the size. */
static void expect_first_photo(const Photo *photo) {
  static const float CAMERA[] = {0, -1, 0, 1, 0, 0, 0, 0, 1, 1, 2, 3, 25, 30, 16, 12.5f, -2, 1, -3};
  float camera[J3D_SPLAT_CAMERA_FLOATS];
  memcpy(camera, &photo->camera, sizeof camera);
  for (int i = 0; i < COUNT_OF(CAMERA); i++)
    NEAR(camera[i], CAMERA[i], 1e-6);
  cr_assert(photo->picture.width == WIDTH / 2 && photo->picture.height == HEIGHT / 2 &&
            photo->picture.has_alpha);
  cr_assert_arr_eq(picture_at(&photo->picture, 31, 23), ((uint8_t[]){100, 50, 0, 128}), PICTURE_CHANNELS);
}

static void expect_one_point(const Dataset *dataset) {
  cr_assert(dataset->point_count == 1 && dataset->points[0].position[2] == 3);
  NEAR(dataset->points[0].colour[1], 0.2, 1e-6);
}

Test(datasets, colmap_as_text) {
  Loaded loaded;
  save_colmap(CAMERAS, IMAGES, POINTS);
  cr_assert(load(scratch("."), 2, &loaded), "%s", failure_message());
  expect_first_photo(&loaded.photos.at[0]);
  expect_one_point(&loaded.dataset);
  cr_assert_str_eq(loaded.dataset.shots[1].name, "b c.png");
  cr_assert(loaded.photos.at[1].picture.height == 15 && loaded.photos.at[1].camera.fy == 12.5f);
  unload(&loaded);
}

static void expect_shots(const char *path, int count) {
  Dataset dataset;
  cr_assert(dataset_read(scratch(path), NULL, &dataset), "%s", failure_message());
  cr_assert_eq(dataset.shot_count, count);
  dataset_free(&dataset);
}

Test(datasets, the_largest_model_is_taken_unless_one_is_named) {
  save_colmap(CAMERAS, IMAGES, POINTS);
  shell("cp -r sparse/0 sparse/1 && sed -i 1,2d sparse/0/images.txt && cp -r sparse/0 sparse/2");
  expect_shots(".", 2);
  expect_shots("sparse/2", 1);
  expect_shots("sparse", 2);
  shell("mv sparse/1 sparse/4 && rm -r sparse/0 && mkdir colmap && cp -r sparse colmap");
  expect_shots(".", 2);
  expect_shots("colmap/sparse/4", 2);
  write_scratch("sparse/2/points3D.txt", "9 1 2");
  expect_refused("sparse/2/points3D.txt");
}

Test(datasets, a_damaged_model_or_photo_is_named) {
  static const char *const CASES[][4] = {
      {"7 FOV 128 96 100 120 64 50 1", IMAGES, POINTS,
       "cameras.txt, line 1: this camera model is not supported"},
      {"7 PINHOLE 128 96 0 120 64 50", IMAGES, POINTS, "must be positive"},
      {"7 PINHOLE 128 96 100 120 64", IMAGES, POINTS, "a number is missing"},
      {"7 PINHOLE 1 1 1 1 0 0\n7 PINHOLE 1 1 1 1 0 0", IMAGES, POINTS, "two cameras with the id 7"},
      {CAMERAS, "1 1 0 0 0 0 0 0 8 a.png", POINTS, "the image's camera is not in the model"},
      {CAMERAS, "1 0 0 0 0 0 0 0 7 a.png", POINTS, "pose is not a rotation"},
      {CAMERAS, "1 1 0 0 0 0 0 0 7 lost.png", POINTS, "the photo lost.png is not in"},
      {CAMERAS, "1 1 0 0 0 0 0 0 3 a.png", POINTS, "a.png: it is 64 x 48, which is not the shape"},
      {CAMERAS, "1 1 0 0 0 0 0 0 3 ../sparse/0/images.txt", POINTS, "neither a JPEG nor a PNG"},
      {CAMERAS, "1 1 0 0 0 0 0 0 7", POINTS, "the image has no name"},
      {"7 PINHOLE 96 128 100 120 48 64", "1 1 0 0 0 0 0 0 7 a.png", POINTS, "by EXIF's rotation"},
      {CAMERAS, "1 1 0 0 0 0 0 0 7 a.png\n2 1 0 0 0 0 0 4 3 b c.png", POINTS,
       "images.txt, line 2: each image needs a second line"},
      {CAMERAS, "", POINTS, "has no posed photo"},
      {CAMERAS, "# Number of images: 12, mean: 3\n1 1 0 0 0 0 0 0 7 a.png\n1.5 2", POINTS,
       "images.txt is cut short: it ends within a line, after 1 of the 12"},
      {CAMERAS, IMAGES, "# Number of points: 2\n9 1 2 3 0 0 0 0.5 1", "points3D.txt is cut short"},
      {CAMERAS, IMAGES, "9 1 nan 3 0 0 0 0", "points3D.txt, line 1: the point is not finite"},
      {CAMERAS, IMAGES, "9 1 2 3 256 0 0 0", "out of its range"}};
  expect_refused("has neither a COLMAP model");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    save_colmap(CASES[i][0], CASES[i][1], CASES[i][2]);
    expect_refused(CASES[i][3]);
  }
  save_colmap(CAMERAS, IMAGES, POINTS);
  shell("truncate -s 70 images/a.png");
  expect_refused("a.png is damaged");
  Dataset dataset;
  cr_assert_not(dataset_read(scratch("sparse/0/cameras.txt"), NULL, &dataset));
  CONTAINS(failure_message(), "give the folder");
  dataset_free(&dataset);
}

Test(datasets, a_model_from_which_photos_were_deleted) {
  save_colmap(CAMERAS, text_of("# Number of images: 3\n%s", IMAGES), POINTS);
  expect_shots(".", 2);
}

/* At 900, f32's spacing is over a hundred of the means' last steps. */
Test(datasets, a_scene_away_from_the_origin_is_moved_to_it) {
  Loaded loaded;
  save_colmap(CAMERAS, "1 1 0 0 0 -900 0 0 7 a.png\n\n2 1 0 0 0 -901 0 0 3 b c.png\n\n", POINTS);
  cr_assert(load(scratch("."), 1, &loaded), "%s", failure_message());
  cr_assert(loaded.photos.origin[0] == 900 && loaded.photos.at[1].camera.position[0] == 1);
  unload(&loaded);
}

Test(datasets, a_model_from_windows) {
  save_colmap(CAMERAS, "1 1 0 0 0 0 0 0 7 left\\a.png\r\n\r\n2 1 0 0 0 0 0 0 3 b c.png\r\n1 2 -1 \r\n",
              POINTS);
  shell("mkdir images/left && mv images/a.png images/left");
  expect_shots(".", 2);
}

#define FRAME                                                                                                \
  "{\"file_path\": \"a\", \"fl_y\": 120, \"transform_matrix\": [[0,-1,0,-2], [-1,0,0,1], [0,0,-1,-3], "      \
  "[0,0,0,1]]}"
#define LENS "\"w\": 128, \"h\": 96, \"fl_x\": 100, \"fl_y\": 1, \"cy\": 50"

Test(datasets, nerfstudio_and_blender) {
  Loaded loaded;
  save_png("a.png", WIDTH, HEIGHT, HALF_CLEAR);
  write_scratch("p.ply", "ply\nformat ascii 1.0\nelement vertex 1\nproperty uchar green\nproperty float x\n"
                         "property float y\nproperty float z\nend_header\n51 1 2 3\n");
  write_scratch("transforms.json", "{" LENS ", \"ply_file_path\": \".\\\\p.ply\", \"frames\": [" FRAME "]}");
  cr_assert(load(scratch("."), 2, &loaded), "%s", failure_message());
  expect_first_photo(&loaded.photos.at[0]);
  expect_one_point(&loaded.dataset);
  unload(&loaded);

  cr_assert(
      load(write_scratch("transforms.json", "{" LENS ", \"camera_model\": \"RADIAL\", \"frames\": [" FRAME
                                            "], \"distortion_params\": [0.1, 0, 0, 0, 0, 0.01]}"),
           1, &loaded));
  const Lens *lens = &loaded.dataset.shots[0].lens;
  cr_assert(lens->radial[0] == 0.1 && lens->tangential[1] == 0.01 && loaded.dataset.is_z_up);
  unload(&loaded);

  shell("rm transforms.json");
  write_scratch("transforms_train.json", "{\"camera_angle_x\": 1, \"frames\": [" FRAME "]}");
  cr_assert(load(scratch("."), 1, &loaded), "%s", failure_message());
  NEAR(loaded.photos.at[0].camera.fy, 32 / tan(0.5), 1e-4);
  unload(&loaded);

  write_scratch("transforms_train.json",
                "{\"camera_angle_x\": 1, \"w\": 128, \"h\": 96, \"cx\": 70, \"frames\": [" FRAME "]}");
  cr_assert(load(scratch("."), 1, &loaded), "%s", failure_message());
  NEAR(loaded.photos.at[0].camera.fx, 32 / tan(0.5), 1e-4);
  cr_assert_eq(loaded.photos.at[0].camera.cx, 35);
  unload(&loaded);

  write_scratch("transforms_train.json", "{\"camera_angle_x\": 1, \"k1\": 0.3, \"frames\": [" FRAME "]}");
  cr_assert(load(scratch("."), 1, &loaded), "%s", failure_message());
  cr_assert_gt(loaded.photos.at[0].camera.fx, 33 / tan(0.5), "the distortion was ignored");
  unload(&loaded);

  static const char *const CASES[][2] = {
      {"[]", "has no list of \"frames\""},
      {"{\"frames\": [" FRAME "]}", "frame 0: it needs \"fl_x\""},
      {"{" LENS ", \"k1\": \"x\", \"frames\": [" FRAME "]}", "numbers finite"},
      {"{" LENS ", \"camera_model\": \"EQUIRECTANGULAR\", \"frames\": [" FRAME "]}", "must be OPENCV"},
      {"{" LENS ", \"ply_file_path\": \"q.ply\", \"frames\": [" FRAME "]}", "needs the file 'q.ply'"},
      {"{" LENS
       ", \"frames\": [{\"file_path\": \"a\", \"transform_matrix\": [[1,0,0,0], [0,1,0,0], [0,0,-1,0]]}]}",
       "is not a rotation"}};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    write_scratch("transforms.json", CASES[i][0]);
    expect_refused(CASES[i][1]);
  }
}

Test(datasets, a_clouds_colours_in_any_type_and_range) {
  static const char *const CASES[][2] = {
      {"float", "0.2"}, {"float", "51"}, {"int", "51"}, {"ushort", "51"}, {"ushort", "13107"}};
  save_png("a.png", WIDTH, HEIGHT, HALF_CLEAR);
  write_scratch("transforms.json", "{" LENS ", \"ply_file_path\": \"p.ply\", \"frames\": [" FRAME "]}");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Dataset dataset;
    write_scratch("p.ply",
                  text_of("ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\n"
                          "property float z\nproperty %s green\nend_header\n1 2 3 %s\n",
                          CASES[i][0], CASES[i][1]));
    cr_assert(dataset_read(scratch("."), NULL, &dataset), "%s", failure_message());
    expect_one_point(&dataset);
    dataset_free(&dataset);
  }
}

static void expect_copy(const char *folder, const char *name) {
  Dataset dataset;
  cr_assert(dataset_read(scratch("."), folder, &dataset), "%s", failure_message());
  cr_assert_str_eq(dataset.shots[0].name, name);
  dataset_free(&dataset);
}

Test(datasets, smaller_copies_in_another_folder_and_format) {
  save_colmap(CAMERAS, "1 1 0 0 1 1 2 3 7 a.JPG\n\n", POINTS);
  shell("cp -R images images_2");
  expect_refused("the photo a.JPG is not in");
  expect_copy("images_2", "a.png");
  shell("rm -r sparse");
  write_scratch("transforms.json", "{" LENS ", \"frames\": [" FRAME "]}");
  expect_copy("images_2", "images_2/a.png");
  shell("sed -i 's,\"file_path\": \"[^\"]*,\"file_path\": \"./images/a.jpg,' transforms.json");
  expect_copy("images_2", "images_2/a.png");

  Dataset rig;
  write_scratch("transforms.json", "{" LENS ", \"frames\": [" FRAME ", " FRAME "]}");
  shell("sed -i 's,\"a\",\"left/a\",; s,\"a\",\"right/a\",' transforms.json");
  cr_assert_not(dataset_read(scratch("."), "images_2", &rig));
  CONTAINS(failure_message(), "left/a and right/a are in two");
  dataset_free(&rig);
}

static File noisy_jpeg(bool is_progressive) {
  struct jpeg_error_mgr errors;
  struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  unsigned char *bytes = NULL, row[3 * 24];
  unsigned long length = 0;
  jpeg_create_compress(&jpeg);
  jpeg_mem_dest(&jpeg, &bytes, &length);
  jpeg.image_width = jpeg.image_height = 24;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  if (is_progressive)
    jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (Random random = {1}; jpeg.next_scanline < jpeg.image_height;) {
    for (int i = 0; i < COUNT_OF(row); i++)
      row[i] = (unsigned char)random_bits(&random);
    jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return (File){"noise.jpg", keep(bytes), length, false};
}

Test(datasets, a_jpeg_may_lack_its_end_marker_but_no_pixel) {
  for (int is_progressive = 0; is_progressive < 2; is_progressive++) {
    File file = noisy_jpeg(is_progressive);
    Picture whole, cut;
    cr_assert(picture_parse(&file, &whole));
    for (const size_t unmarked = file.length -= 2; file.length; file.length--) {
      const bool is_read = picture_parse(&file, &cut);
      cr_assert_eq(is_read, file.length == unmarked, "%zu bytes: %s", file.length, failure_message());
      cr_assert(!is_read || memcmp(cut.pixels, whole.pixels, (size_t)24 * 24 * PICTURE_CHANNELS) == 0);
      free(cut.pixels);
    }
    free(whole.pixels);
  }
}

Test(datasets, a_real_binary_model_with_jpeg) {
  shell("cp -R '%s/sparse' . && chmod -R u+w sparse && mkdir images && ln -s '%s'/images/* images",
        shared_file("splat/data/plush"), shared_file("splat/data/plush"));
  Loaded loaded = {0};
  cr_assert(dataset_read(scratch("."), NULL, &loaded.dataset), "%s", failure_message());
  cr_assert(loaded.dataset.shot_count == 97 && loaded.dataset.point_count == 25784);
  const char *first = text_of("images/%s", loaded.dataset.shots[0].name);
  Dataset few = loaded.dataset;
  few.shot_count = 3;
  cr_assert(photos_load(&few, 16, &loaded.photos));
  const Picture *picture = &loaded.photos.at[2].picture;
  cr_assert(picture->width == 41 && picture->height == 31 && picture_at(picture, 40, 30)[3] == 255);
  unload(&loaded);

  shell("head -c 9000 %s >cut && mv cut %s", first, first);
  expect_refused("premature end of data segment");
  shell("truncate -s -1 sparse/0/points3D.bin");
  expect_refused("points3D.bin, record 25784: the file is cut short");
  shell("echo >>sparse/0/cameras.bin");
  expect_refused("goes on after the 1 records");
}

Test(datasets, shrinking_averages_by_area) {
  Picture picture = blank_picture(3, 3);
  picture_at(&picture, 1, 1)[0] = 30;
  cr_assert(picture_shrink(&picture, 2, 2));
  for (int i = 0; i < 4; i++)
    cr_assert_eq(picture_at(&picture, i % 2, i / 2)[0], 255 - 225 / 9);
  free(picture.pixels);
}

Test(datasets, lenses_project_as_opencv_defines) {
  double pixel[2];
  Lens lens = {1, 1, 100, 200, 10, 20, {0.1, 0.2, 0.3, 0.4, 0.5, 0.6}, {0.01, 0.02}, false};
  lens_project(&lens, 0.6, 0.8, pixel);
  NEAR(pixel[0], 10 + 100 * (0.6 * 1.6 / 2.5 + 0.0096 + 0.02 * 1.72), 1e-9);
  NEAR(pixel[1], 20 + 200 * (0.8 * 1.6 / 2.5 + 0.01 * 2.28 + 0.0192), 1e-9);
  lens = (Lens){1, 1, 100, 200, 10, 20, {0.1}, .is_fisheye = true};
  lens_project(&lens, 0.6, 0.8, pixel);
  NEAR(pixel[0], 10 + 60 * M_PI_4 * (1 + 0.1 * M_PI_4 * M_PI_4), 1e-9);
}

/* The photo's red and green tell where in it a pixel came from. */
Test(datasets, an_undistorted_pixel_shows_its_own_ray) {
  static const Lens LENSES[] = {{WIDTH, HEIGHT, 50, 55, 30, 25, {0.2}, {0.01, -0.02}, false},
                                {WIDTH, HEIGHT, 50, 55, 30, 25, {-0.2, 0.05}, {0}, false},
                                {WIDTH, HEIGHT, 30, 30, 32, 24, {0.05}, {0}, true}};
  for (int i = 0; i < COUNT_OF(LENSES); i++) {
    Picture picture = blank_picture(WIDTH, HEIGHT);
    for (int y = 0; y < HEIGHT; y++)
      for (int x = 0; x < WIDTH; x++)
        memcpy(picture_at(&picture, x, y), (uint8_t[]){4 * x + 2, 4 * y + 2}, 2);
    Lens pinhole = LENSES[i];
    cr_assert(picture_undistort(&picture, &pinhole));
    cr_assert_eq(pinhole.fx > LENSES[i].fx, i == 0);
    for (int y = 0; y < HEIGHT; y++)
      for (int x = 0; x < WIDTH; x++) {
        double source[2];
        lens_project(&LENSES[i], (x + 0.5 - pinhole.cx) / pinhole.fx, (y + 0.5 - pinhole.cy) / pinhole.fy,
                     source);
        NEAR(picture_at(&picture, x, y)[0], fmin(fmax(4 * source[0], 2), 4 * WIDTH - 2), 0.501);
        NEAR(picture_at(&picture, x, y)[1], fmin(fmax(4 * source[1], 2), 4 * HEIGHT - 2), 0.501);
      }
    free(picture.pixels);
  }
}
