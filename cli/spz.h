/* Niantic's .spz, versions 2 to 4: quantised arrays, in one gzip stream or in a zstd stream each. */
#pragma once

#include "cli/file.h"
#include "reference/scene.h"

/* By its first bytes. */
bool spz_is_recognised(const File *file);

/* Harmonics of degree 4 are cut to 3. */
bool spz_parse(const File *file, Scene *scene, bool *antialiased);
