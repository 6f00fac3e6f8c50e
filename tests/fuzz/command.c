/* The readers in cli/: clouds, scenes, cameras and the tuning journal. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/digest.h"
#include "cli/tune/journal.h"
#include "formats/cloud/cloud_file.h"
#include "formats/scene/scene_file.h"
#include "formats/scene/transform.h"
#include "formats/scene/view.h"
#include "formats/scene/writers.h"
#include "tests/fuzz/fuzz.h"

static bool is_taken(bool fine) {
  if (fine)
    fuzz_accepted();
  else
    EXPECT(*failure_message());
  record_failure(1, "%s", "");
  return fine;
}

static void read_cloud(const char *name, int columns, const unsigned char *bytes, size_t length) {
  Cloud cloud;
  void *values = NULL;
  if (is_taken(cloud_file_parse(&(File){name, bytes, length, false}, columns, &cloud) &&
               cloud_check_shape(&cloud, AXES, true)))
    cloud_convert(&cloud, cloud_columns(&cloud), cloud_dtype(&cloud, AXES), &values);
  free(values);
  cloud_free(&cloud);
}

static void read_npy(const unsigned char *bytes, size_t length) {
  static const j3d_dtype DTYPES[] = {J3D_I32, J3D_F16, J3D_BF16, J3D_F32};
  Array array;
  const bool fine = array_parse_npy("a.npy", bytes, length, &array);
  EXPECT(!fine || (array.count >= 0 && (size_t)array.count * array.item_bytes <= length));
  for (int i = 0; fine && i < COUNT_OF(DTYPES); i++) {
    void *values = NULL;
    array_convert(&array, DTYPES[i], &values);
    free(values);
  }
  free(array.data);
  read_cloud("a.npy", 0, bytes, length);
}

static void read_bin(const unsigned char *bytes, size_t length) {
  read_cloud("kitti.bin", 0, bytes, length);
  read_cloud("nuscenes.pcd.bin", 0, bytes, length);
  read_cloud("other.bin", 3, bytes, length);
}

static void read_npz(const unsigned char *bytes, size_t length) { read_cloud("a.npz", 0, bytes, length); }
static void read_las(const unsigned char *bytes, size_t length) { read_cloud("a.las", 0, bytes, length); }
static void read_ply(const unsigned char *bytes, size_t length) { read_cloud("a.ply", 0, bytes, length); }
static void read_pcd(const unsigned char *bytes, size_t length) { read_cloud("a.pcd", 0, bytes, length); }

static void read_table(const unsigned char *bytes, size_t length) {
  read_cloud("a.csv", 0, bytes, length);
  read_cloud("a.xyzn", 0, bytes, length);
}

static void read_scene(const char *name, const unsigned char *bytes, size_t length) {
  SceneFile file;
  if (is_taken(scene_file_parse(&(File){name, bytes, length, false}, &file))) {
    EXPECT(file.scene.count >= 0 && file.scene.sh_degree >= 0 && file.scene.sh_degree <= MAX_DEGREE);
    EXPECT(view_of_scene(&file.scene, file.axes, 640, 360, &(View){0}));
  }
  scene_free(&file.scene);
}

static void read_scene_ply(const unsigned char *bytes, size_t length) { read_scene("a.ply", bytes, length); }
static void read_splat(const unsigned char *bytes, size_t length) { read_scene("a.splat", bytes, length); }
static void read_spz(const unsigned char *bytes, size_t length) { read_scene("a.spz", bytes, length); }

static void read_ksplat(const unsigned char *bytes, size_t length) { read_scene("a.ksplat", bytes, length); }
static void read_sog(const unsigned char *bytes, size_t length) { read_scene("a.sog", bytes, length); }
static void read_glb(const unsigned char *bytes, size_t length) { read_scene("a.glb", bytes, length); }
static void read_gltf(const unsigned char *bytes, size_t length) { read_scene("a.gltf", bytes, length); }

/* A zip archive has checksums, so this mutates what is inside: meta.json and the images 0 to 6, with a mark
 * before each image. They are saved in the folder that the fuzzer runs in. */
static void read_sog_content(const unsigned char *bytes, size_t length) {
  static const char MARK[] = "<next>";
  const unsigned char *end = bytes + length;
  const unsigned char *mark = memmem(bytes, length, MARK, strlen(MARK)), *meta_end = mark ? mark : end;
  for (char name[] = "0"; *name <= '6'; ++*name) {
    const unsigned char *start = mark ? mark + strlen(MARK) : end;
    mark = memmem(start, end - start, MARK, strlen(MARK));
    FILE *image = fopen(name, "wb");
    EXPECT(image);
    fwrite(start, 1, (mark ? mark : end) - start, image);
    fclose(image);
  }
  read_scene("meta.json", bytes, meta_end - bytes);
}

/* Whatever is read can be turned and written, and then read again. */
static void convert_scene(const unsigned char *bytes, size_t length) {
  SceneFile file, spz = {0}, ply = {0};
  if (is_taken(scene_file_parse(&(File){"a.ply", bytes, length, false}, &file))) {
    int64_t written;
    const int degree = file.scene.sh_degree;
    scene_turn(&file, SPZ_AXES);
    EXPECT(spz_write_scene("out.spz", &file, degree, 2 + (int)(length % 3), &written, &(Losses){0}));
    EXPECT(scene_file_read("out.spz", &spz) && spz.scene.count == written);
    EXPECT(ply_write_scene("out.ply", &file, degree));
    EXPECT(scene_file_read("out.ply", &ply) && ply.scene.count == file.scene.count);
  }
  scene_free(&ply.scene);
  scene_free(&spz.scene);
  scene_free(&file.scene);
}

/* No mutation of a gzip stream passes its checksum, so this mutates what is inside. */
static void read_spz_content(const unsigned char *bytes, size_t length) {
  enum { GZIP = 16, LEAST_WINDOW_BITS = 9, SPARE_BYTES = 256 };
  const uInt room = 2 * length + SPARE_BYTES;
  unsigned char *packed = malloc(room);
  z_stream stream = {.next_in = bytes, .avail_in = length, .next_out = packed, .avail_out = room};
  EXPECT(deflateInit2(&stream, 0, Z_DEFLATED, GZIP + LEAST_WINDOW_BITS, 1, Z_DEFAULT_STRATEGY) == Z_OK &&
         deflate(&stream, Z_FINISH) == Z_STREAM_END);
  read_spz(packed, stream.total_out);
  deflateEnd(&stream);
  free(packed);
}

static void read_cameras(const unsigned char *bytes, size_t length) {
  const char *const names[] = {NULL, "front"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    View view;
    if (!is_taken(view_parse(&(File){"a.json", bytes, length, false}, names[i], &view)))
      continue;
    EXPECT(view.width > 0 && view.width <= MAX_IMAGE_SIDE && view.height > 0 &&
           view.height <= MAX_IMAGE_SIDE);
    view_resized(&view, 640, 360);
  }
}

/* Each line as it is, and then behind the checksum that no mutation would find. */
static void read_journal(const unsigned char *bytes, size_t length) {
  char *text = strndup((const char *)bytes, length), *lines;
  size_t lines_length;
  FILE *to = open_memstream(&lines, &lines_length);
  fprintf(to, "%s\n", text);
  for (const char *at = text; *at;) {
    char *line = strndup(at, strcspn(at, "\n") + 1);
    fprintf(to, "%016" PRIx64 " %s", hash_text(0, line), line);
    at += strlen(line);
    free(line);
  }
  fclose(to);

  Journal journal = {.setting = 7};
  FILE *from = fmemopen(lines, lines_length, "r");
  EXPECT(journal_read(&journal, from));
  for (int i = 0; i < journal.count; i++)
    EXPECT(journal.entries[i].timing.run_us >= 0 && strlen(journal.entries[i].variant) <= length);
  if (journal.count)
    fuzz_accepted();
  journal_close(&journal);
  fclose(from);
  free(lines);
  free(text);
}

const FuzzTarget COMMAND_TARGETS[] = {{"npy", read_npy},
                                      {"bin", read_bin},
                                      {"ply", read_ply},
                                      {"npz", read_npz},
                                      {"las", read_las},
                                      {"laz", read_las},
                                      {"pcd", read_pcd},
                                      {"table", read_table},
                                      {"scene_ply", read_scene_ply},
                                      {"splat", read_splat},
                                      {"spz", read_spz},
                                      {"spz_content", read_spz_content},
                                      {"compressed_ply", read_scene_ply},
                                      {"ksplat", read_ksplat},
                                      {"sog", read_sog},
                                      {"sog_content", read_sog_content},
                                      {"glb", read_glb},
                                      {"gltf", read_gltf},
                                      {"convert", convert_scene},
                                      {"cameras", read_cameras},
                                      {"journal", read_journal},
                                      {0}};
