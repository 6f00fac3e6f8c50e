#include "formats/scene/scene_file.h"

#include "formats/archive.h"
#include "formats/scene/readers.h"
#include "formats/scene/spz_layout.h"

typedef struct {
  bool (*parse)(const File *file, SceneFile *result);
  const char *extension, *magics[2];
} Format;

static const Format FORMATS[] = {
    {standard_ply_parse, ".ply", {"ply\n", "ply\r"}},
    {spz_parse, ".spz", {SPZ_MAGIC, GZIP_MAGIC}},
    {splat_parse, ".splat", {0}},
    {ksplat_parse, ".ksplat", {0}},
    {sog_parse_archive, ".sog", {ZIP_MAGIC}},
    {sog_parse_meta, ".json", {0}},
    {glb_parse, ".glb", {GLB_MAGIC}},
    {gltf_parse, ".gltf", {0}},
};

static const Format *format_of(const File *file) {
  for (const Format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
    for (int i = 0; i < COUNT_OF(format->magics) && format->magics[i]; i++)
      if (file_starts_with(file, format->magics[i]))
        return format;
  for (const Format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
    if (has_extension(file->name, format->extension))
      return format;
  return NULL;
}

bool scene_file_is_recognised(const File *file) {
  const Format *format = format_of(file);
  Ply ply;
  if (format && format->parse == standard_ply_parse)
    return ply_open(file, &ply) && (ply_column(&ply, "rot_0") >= 0 || is_compressed_ply(&ply));
  return format && (format->parse != sog_parse_archive || has_extension(file->name, format->extension));
}

bool scene_file_parse(const File *file, SceneFile *result) {
  *result = (SceneFile){.axes = CAMERA_AXES};
  const Format *format = format_of(file);
  if (file_starts_with(file, "version https://git-lfs"))
    return FAILED("%s is a Git LFS pointer, and not the scene itself; run `git lfs pull`", file->name);
  if (!format)
    return FAILED("%s is not a .ply, .spz, .splat, .ksplat, .sog, meta.json, .glb or .gltf file", file->name);
  if (!format->parse(file, result))
    return false;
  normalise_quats(&result->scene);
  return true;
}

bool scene_file_read(const char *path, SceneFile *result) {
  File file;
  *result = (SceneFile){0};
  const bool fine = file_open(path, &file) && scene_file_parse(&file, result);
  file_close(&file);
  return fine;
}
