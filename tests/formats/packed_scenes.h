/* Scene files in the formats of web viewers, which the tests write themselves. They last until the test ends.
 */
#pragma once

#include "tests/formats/scene_writers.h"

/* Each chunk's ranges are its own. */
Text compressed_ply_of(const Scene *scene, bool has_colour_ranges);

/* In two sections, with full buckets of two Gaussians and partial ones of one, 512 wide. */
Text ksplat_of(const Scene *scene, int level);

typedef struct {
  int version;
  const char *old, *fresh; /* a change to meta.json */
  int side;                /* of the images, if not the least */
  bool is_lossy, has_wrong_labels;
} SogStyle;

/* The archive has a folder. Its files are also left in the test's own folder. */
Text sog_of(const Scene *scene, SogStyle style);

typedef struct {
  Text json, buffer;
} GltfParts;

/* One node, {"mesh": 0}, and one interleaved buffer view. `quantised` has integers for rotation and opacity.
 */
GltfParts gltf_of(const Scene *scene, bool quantised);
Text glb_of(GltfParts gltf);
