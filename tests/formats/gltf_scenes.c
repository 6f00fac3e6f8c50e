/* The reader of glTF with KHR_gaussian_splatting. */
#include <resolv.h>
#undef REFUSED /* the tests have their own */

#include "base/numbers.h"
#include "tests/formats/packed_scenes.h"
#include "tests/formats/scene_checks.h"

static const Map IDENTITY = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};

static GltfParts edited(GltfParts gltf, const char *old, const char *fresh) {
  return (GltfParts){text_replaced(gltf.json, old, fresh), gltf.buffer};
}

static GltfParts with_nodes(GltfParts gltf, const char *nodes) {
  return edited(gltf, "{\"mesh\": 0}", nodes);
}

static Text with_uri(GltfParts gltf, const char *uri) {
  return edited(gltf, "[{\"byteLength", text_of("[{\"uri\": \"%s\", \"byteLength", uri)).json;
}

Test(gltf, every_degree_in_floats_or_integers) {
  for (int degree = 0; degree <= 4; degree++) {
    const Scene scene = random_scene(20, degree);
    const bool quantised = degree % 2;
    const SceneFile file = parsed_scene("a.glb", glb_of(gltf_of(&scene, quantised)));
    cr_assert(file.scene.sh_degree == degree && !file.is_linear && !*file.skipped);
    cr_assert_str_eq(file.axes.letters, "LUF");
    expect_scene(&file.scene, &scene,
                 quantised ? (Steps){0, 0, 1.0 / INT16_MAX, 0.5001 / 255, 0, 0} : FLOATS);
  }
}

Test(gltf, a_buffer_may_be_beside_the_text_or_in_it) {
  const Scene scene = random_scene(5, 1);
  const GltfParts gltf = gltf_of(&scene, false);
  write_bytes(scratch("my scene.bin"), gltf.buffer.data, gltf.buffer.length);
  char base64[1024];
  cr_assert_gt(b64_ntop((const unsigned char *)gltf.buffer.data, gltf.buffer.length, base64, sizeof base64),
               0);
  const char *const uris[] = {"my%20scene.bin", "./my scene.bin",
                              text_of("data:application/gltf-buffer;base64,%s", base64)};
  for (int i = 0; i < COUNT_OF(uris); i++) {
    const Scene got = parsed_scene(scratch("a.gltf"), with_uri(gltf, uris[i])).scene;
    expect_scene(&got, &scene, FLOATS);
  }
  expect_refused_scene(scratch("a.gltf"), with_uri(gltf, "%2e%2e/a.bin"), "outside its folder");
  expect_refused_scene(scratch("a.gltf"), with_uri(gltf, "data:;base64,!"), "is not base64");
  expect_refused_scene(scratch("a.gltf"), gltf.json, "neither a URI nor a binary chunk");
}

/* The first child turns about z by the angle whose cosine is 0.28, and stretches. The second mirrors. */
Test(gltf, nodes_place_their_gaussians) {
  const Scene scene = random_scene(40, 3);
  const SceneFile file = parsed_scene(
      "a.glb",
      glb_of(with_nodes(gltf_of(&scene, false),
                        "{\"matrix\": [0,1,0,0, 0,0,1,0, 1,0,0,0, 6378137.25,0,0,1], \"children\": [1, 2]}, "
                        "{\"mesh\": 0, \"rotation\": [0, 0, 0.6, 0.8], \"scale\": [1, 2, 0.5], "
                        "\"translation\": [1, 2, 3]}, "
                        "{\"mesh\": 0, \"scale\": [-2, 2, 2]}, {\"mesh\": 0}")));
  cr_assert_eq(file.scene.count, 80, "a node outside the scene is not shown");
  expect_mapped_scene(&file, 0, &scene,
                      (Map){{{0, 0, 0.5, 6378140.25}, {0.28, -1.92, 0, 1}, {0.96, 0.56, 0, 2}}},
                      (Map){{{0, 0, 1}, {0.28, -0.96, 0}, {0.96, 0.28, 0}}}, 1e-6);
  expect_mapped_scene(&file, 40, &scene, (Map){{{0, 0, 2, 6378137.25}, {-2, 0, 0}, {0, 2, 0}}},
                      (Map){{{0, 0, 1}, {-1, 0, 0}, {0, 1, 0}}}, 1e-6);
}

Test(gltf, primitives_of_any_degree_and_compression_are_joined) {
  const Scene plain = random_scene(5, 1), packed = random_scene(7, 4);
  const Text spz = spz_of(&packed, (SpzStyle){.version = 3});
  GltfParts gltf = gltf_of(&plain, false);
  gltf = edited(gltf, "}}}]}]",
                "}}}, {\"attributes\": {}}, {\"extensions\": {\"KHR_gaussian_splatting\": {\"extensions\": "
                "{\"KHR_gaussian_splatting_compression_spz_2\": {\"bufferView\": 1}}}}}]}]");
  gltf.json.length -= strlen("]}");
  gltf.json = as_text(text_of("%.*s, {\"buffer\": 0, \"byteOffset\": %zu, \"byteLength\": %zu}]}",
                              (int)gltf.json.length, gltf.json.data, gltf.buffer.length, spz.length));
  Text buffer = {0};
  text_append(&buffer, gltf.buffer.data, gltf.buffer.length);
  text_append(&buffer, spz.data, spz.length);
  const SceneFile file = parsed_scene("a.glb", glb_of((GltfParts){gltf.json, kept_text(buffer)}));
  expect_mapped_scene(&file, 0, &plain, IDENTITY, IDENTITY, 1e-6);
  expect_mapped_scene(&file, 5, &packed, IDENTITY, IDENTITY, 0.02);
  cr_assert(scene_file_harmonic(&file, 4, 4)[0] == 0 && scene_file_harmonic(&file, 4, 24)[2] == 0);
  CONTAINS(file.skipped, "meshes that are not Gaussians");
}

Test(gltf, a_malformed_file_is_named) {
  static const char *const CASES[][3] = {
      {"2.0", "1.0", "not in version 2"},
      {"{", "{\"extensionsRequired\": [\"EXT_meshopt_compression\"], ", "requires the extension EXT_meshopt"},
      {"{\"KHR_gaussian_splatting\"", "{\"other\"", "has no Gaussians"},
      {"srgb_rec709", "srgb_p3d65", "a colorSpace other than"},
      {"\"ellipse\"", "\"triangle\"", "a kernel other than ellipse"},
      {":OPACITY", ":OTHER", "no attribute KHR_gaussian_splatting:OPACITY"},
      {"1_COEF_2", "other", "no attribute KHR_gaussian_splatting:SH_DEGREE_1_COEF_2"},
      {":SCALE\": 1", ":SCALE\": 0", "a negative scale"},
      {"VEC4", "VEC3", "ROTATION has the wrong type"},
      {"\"count\": 5", "\"count\": 4", "SCALE has another count"},
      {"\"count\": 5", "\"count\": 9e15", "POSITION does not fit"},
      {"\"count\": 5", "\"count\": -1", "count is not a whole number"},
      {"\"count\": 5", "\"sparse\": {}", "sparse or compressed"},
      {"\"buffer\": 0", "\"buffer\": 0, \"byteOffset\": 4", "too short for a view"},
      {"\"mesh\": 0", "\"mesh\": 1", "meshes lacks an entry"},
      {"\"mesh\": 0", "\"children\": [0]", "is in its scene twice"},
      {"\"mesh\": 0", "\"mesh\": 0, \"scale\": [1, 0, 1]", "flattens it"},
      {"\"mesh\": 0", "\"mesh\": 0, \"matrix\": [1]", "wrong count of numbers"},
  };
  const Scene scene = random_scene(5, 1);
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_refused_scene("a.glb", glb_of(edited(gltf_of(&scene, false), CASES[i][0], CASES[i][1])),
                         CASES[i][2]);
}

/* Each node shows the mesh, and is a child of the first or of the one before it. */
static Text repeated(int64_t gaussians, int nodes, bool is_chain) {
  const Scene scene = random_scene(gaussians, 0);
  Text text = {0};
  text_printf(&text, "{\"children\": [1");
  for (int i = 2; !is_chain && i <= nodes; i++)
    text_printf(&text, ",%d", i);
  for (int i = 1; i <= nodes; i++) {
    text_printf(&text, "]}, {\"mesh\": 0, \"children\": [");
    if (is_chain && i < nodes)
      text_printf(&text, "%d", i + 1);
  }
  text_printf(&text, "]}");
  return glb_of(with_nodes(gltf_of(&scene, false), kept_text(text).data));
}

Test(gltf, a_file_that_expands_too_far_is_refused) {
  expect_refused_scene("a.glb", repeated(1, 300, true), "more than 256 deep");
  expect_refused_scene("a.glb", repeated(1, 5000, false), "more than 4096 primitives");
  expect_refused_scene("a.glb", repeated(500, 2000, false), "or expands too far");
}
