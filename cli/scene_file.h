/* Trained Gaussian scenes in files: .ply, .splat and .spz. */
#pragma once

#include "cli/file.h"
#include "reference/scene.h"

typedef struct {
  Scene scene;      /* the owner frees it, even after a failure */
  bool antialiased; /* the file says that it was trained so */
} SceneFile;

/* The format is told by the content, or failing that by the name. Quaternions come out normalised. Memory is
 * taken in proportion to what the file holds, never to what it claims. */
bool scene_file_parse(const File *file, SceneFile *result);
bool scene_file_read(const char *path, SceneFile *result);
