/* The readers of posed photos. */
#include <stdlib.h>
#include <string.h>

#include "formats/photos/dataset.h"
#include "tests/fuzz/fuzz.h"

/* Each lens is also put to use, on a small picture. */
static void judge(bool fine, Dataset *dataset) {
  if (fine)
    fuzz_accepted();
  for (int64_t i = 0; fine && i < dataset->shot_count; i++) {
    const Shot *shot = &dataset->shots[i];
    EXPECT(*shot->name && is_a_position(shot->position) && lens_is_sound(&shot->lens));
    Picture picture = {8, 6, false, calloc(48, PICTURE_CHANNELS)};
    Lens lens = lens_resized(&shot->lens, picture.width, picture.height);
    picture_undistort(&picture, &lens);
    free(picture.pixels);
  }
  dataset_free(dataset);
}

/* The three files, with a mark between each two. */
static void read_colmap(const unsigned char *bytes, size_t length, bool is_binary) {
  static const char MARK[] = "<next>";
  ColmapFiles files = {.is_binary = is_binary};
  File *const parts[] = {&files.cameras, &files.images, &files.points};
  const unsigned char *end = bytes + length;
  for (int i = 0; i < COUNT_OF(parts); i++) {
    const unsigned char *mark = memmem(bytes, end - bytes, MARK, strlen(MARK));
    *parts[i] = (File){"part", bytes, (mark ? mark : end) - bytes, false};
    bytes = mark ? mark + strlen(MARK) : end;
  }
  Dataset dataset = {0};
  judge(colmap_parse(&files, &dataset), &dataset);
}

static void read_colmap_binary(const unsigned char *bytes, size_t length) {
  read_colmap(bytes, length, true);
}
static void read_colmap_text(const unsigned char *bytes, size_t length) { read_colmap(bytes, length, false); }

static void read_transforms(const unsigned char *bytes, size_t length) {
  Dataset dataset = {0};
  judge(nerfstudio_parse(&(File){"transforms.json", bytes, length, false}, &dataset), &dataset);
}

static void read_picture(const unsigned char *bytes, size_t length) {
  Picture picture;
  if (picture_parse(&(File){"picture", bytes, length, false}, &picture)) {
    fuzz_accepted();
    EXPECT(picture_shrink(&picture, (picture.width + 2) / 3, (picture.height + 6) / 7));
  }
  free(picture.pixels);
}

const FuzzTarget DATASET_TARGETS[] = {{"colmap_binary", read_colmap_binary},
                                      {"colmap_text", read_colmap_text},
                                      {"transforms", read_transforms},
                                      {"jpeg", read_picture},
                                      {"png", read_picture},
                                      {0}};
