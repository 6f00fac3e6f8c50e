/* The reader of each scene format, and what they share. A reader gets an empty scene in a camera's axes. */
#pragma once

#include "formats/ply.h"
#include "formats/scene/scene_file.h"

#define GLB_MAGIC "glTF"

/* The first passes a compressed file on to the second. */
bool standard_ply_parse(const File *file, SceneFile *result);
bool compressed_ply_parse(const File *file, Ply *ply, SceneFile *result);
bool spz_parse(const File *file, SceneFile *result);
bool splat_parse(const File *file, SceneFile *result);
bool ksplat_parse(const File *file, SceneFile *result);
bool sog_parse_archive(const File *file, SceneFile *result);
bool sog_parse_meta(const File *file, SceneFile *result);
bool glb_parse(const File *file, SceneFile *result);
bool gltf_parse(const File *file, SceneFile *result);

/* ---- For every format ---- */

/* How many Gaussians a file of this length may hold. Trained scenes take ten bytes or more for each. */
int64_t most_gaussians_in(size_t bytes);

/* A format that can expand calls this before it unpacks anything. */
bool check_gaussian_count(const char *name, int64_t count, size_t bytes);

/* Of degree 0 to 4. The arrays are zeroed. */
bool scene_file_allocate(const File *file, int64_t count, int sh_degree, SceneFile *result);

/* From f32 or f64 values, which may be the scene's own. A scene that is far from the origin is moved there.
 */
void store_means(void *values, int item_bytes, SceneFile *result);

/* The unit quaternion whose component `omitted` is not negative, and that has the others in their order. */
void complete_quat(const double others[3], int omitted, float quat[4]);

/* A zero quaternion stays zero. */
void normalise_quats(const Scene *scene);

/* Adds to `result->skipped`. */
void note_skipped(SceneFile *result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- For both kinds of PLY ---- */

static inline bool is_compressed_ply(const Ply *ply) { return ply_column(ply, "packed_position") >= 0; }

bool find_ply_column(const Ply *ply, const PlyElement *element, const char *name, int *column);

/* The columns of f_rest_0 and those after it, by coefficient and channel. `columns[0]` is left alone. */
bool find_ply_harmonics(const Ply *ply, const PlyElement *element, int columns[MAX_HARMONICS][3],
                        int *degree);
