/* A LiDAR scan through an exported network, to its BEV features:
 *
 *     backbone NETWORK.safetensors SCAN.bin FEATURES.bin
 *
 * The network takes f32 points and gives one tensor, whose bytes are written as they are. Without a GPU, set
 * JIT3D_BACKEND=host. */
#include <jit3d/jit3d.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *subject, const char *complaint) {
  if (!holds) {
    fprintf(stderr, "%s: %s\n", subject, complaint);
    exit(1);
  }
}

static void check(j3d_status status) { require(status == J3D_OK, "backbone", j3d_last_error()); }

static j3d_tensor upload_scan(j3d_context *gpu, const char *path, int64_t columns) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, path, "cannot be read");
  const size_t bytes = ftell(file), point_bytes = columns * sizeof(float);
  require(bytes % point_bytes == 0, path, "does not hold whole points");
  void *host = malloc(bytes + 1);
  require(host && fseek(file, 0, SEEK_SET) == 0 && fread(host, 1, bytes, file) == bytes, path,
          "cannot be read");
  fclose(file);

  j3d_tensor points = {.dtype = J3D_F32, .rows = (int64_t)(bytes / point_bytes), .cols = columns};
  check(j3d_malloc(gpu, bytes, &points.data));
  check(j3d_upload(gpu, points.data, host, bytes, NULL));
  free(host);
  return points;
}

int main(int count, char **words) {
  require(count == 4, "usage", "backbone NETWORK.safetensors SCAN.bin FEATURES.bin");
  j3d_context *gpu;
  j3d_net *net;
  j3d_net_instance *instance;
  check(j3d_context_open(NULL, &gpu));
  check(j3d_net_load(gpu, words[1], &net));
  check(j3d_net_instance_create(net, NULL, &instance)); /* compiles at first use */

  j3d_net_info info = {.size = sizeof info};
  j3d_net_port in = {.size = sizeof in}, out = {.size = sizeof out};
  check(j3d_net_query(net, &info));
  check(j3d_net_input(instance, 0, &in));
  check(j3d_net_output(instance, 0, &out));
  require(info.inputs == 1 && info.outputs == 1 && in.rank == 2 && out.count < 0, words[1],
          "does not take points to an image");
  j3d_buffer features = {.bytes = out.bytes};
  check(j3d_malloc(gpu, features.bytes, &features.data));

  /* An application repeats these three for each scan. */
  const j3d_tensor points = upload_scan(gpu, words[2], in.shape[1]);
  check(j3d_net_run(instance, &points, &features, NULL));
  check(j3d_net_wait(instance, NULL));

  void *host = malloc(features.bytes);
  check(j3d_download(gpu, host, features.data, features.bytes, NULL));
  FILE *file = fopen(words[3], "wb");
  require(file && fwrite(host, features.bytes, 1, file) == 1 && fclose(file) == 0, words[3],
          "cannot be written");
  printf("%lld points to %s, %s", (long long)points.rows, out.name, j3d_dtype_name(out.dtype));
  for (int axis = 0; axis < out.rank; axis++)
    printf("%s%lld", axis ? " x " : " ", (long long)out.shape[axis]);
  printf("\n");
  free(host);
  j3d_free(gpu, points.data);
  j3d_free(gpu, features.data);
  j3d_net_instance_destroy(instance);
  j3d_net_destroy(net);
  j3d_context_close(gpu);
}
