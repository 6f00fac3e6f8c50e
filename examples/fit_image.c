/* Fits Gaussians to a generated image: the device renders and differentiates, and the host steps with Adam.
 * Usage: fit_image [STEPS]. Without a GPU, run it with JIT3D_BACKEND=host. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <jit3d/jit3d.h>

enum { WIDTH = 64, HEIGHT = 48, COLUMNS = 16, ROWS = 12, COUNT = COLUMNS * ROWS };

/* The rasterizer takes row strides, so one array of these serves as five tensors. So do the gradients. */
enum { MEAN = 0, SCALES = 3, QUAT = 6, OPACITY = 10, COLOUR = 11, FLOATS = 14 };
typedef float Gaussians[COUNT][FLOATS];
typedef float Image[HEIGHT][WIDTH][3];

static void check(j3d_status status) {
  if (status != J3D_OK) {
    fprintf(stderr, "%s\n", j3d_last_error());
    exit(1);
  }
}

static j3d_tensor allocate(j3d_context *context, int rows, int cols) {
  j3d_tensor tensor = {.dtype = J3D_F32, .rows = rows, .cols = cols};
  check(j3d_malloc(context, sizeof(float) * rows * cols, &tensor.data));
  return tensor;
}

static j3d_tensor columns(j3d_tensor table, int first, int count) {
  return (j3d_tensor){(float *)table.data + first, J3D_F32, table.rows, count, .row_stride = table.cols};
}

/* A setting sun over striped water. */
static void paint(Image target) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      const float down = (float)y / HEIGHT, ripple = 0.15f * sinf((float)y + 0.2f * (float)x);
      const float sky[3] = {0.3f + down, 0.4f, 0.8f - down}, sun[3] = {1, 0.9f, 0.3f};
      const float water[3] = {0.1f, 0.3f + ripple, 0.6f + ripple};
      const float *colour = down > 0.6f ? water : hypot(x - 40, y - 20) < 11 ? sun : sky;
      for (int channel = 0; channel < 3; channel++)
        target[y][x][channel] = colour[channel];
    }
}

/* Grey blobs in a grid that fills the view. */
static void scatter(Gaussians gaussians) {
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++) {
      float *gaussian = gaussians[row * COLUMNS + column];
      gaussian[MEAN] = ((float)column + 0.5f - COLUMNS / 2.0f) / COLUMNS;
      gaussian[MEAN + 1] = ((float)row + 0.5f - ROWS / 2.0f) / COLUMNS;
      gaussian[MEAN + 2] = gaussian[QUAT] = 1;
      gaussian[OPACITY] = 0.7f;
      for (int i = 0; i < 3; i++) {
        gaussian[SCALES + i] = 0.6f / COLUMNS;
        gaussian[COLOUR + i] = 0.5f;
      }
    }
}

/* The mean squared error. Replaces the image with the error's gradient by it. */
static double differentiate_loss(Image image, Image target) {
  const float share = 1.0f / (HEIGHT * WIDTH * 3);
  double loss = 0;
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++)
      for (int channel = 0; channel < 3; channel++) {
        const float error = image[y][x][channel] - target[y][x][channel];
        loss += share * error * error;
        image[y][x][channel] = 2 * share * error;
      }
  return loss;
}

static void adam_step(Gaussians gaussians, Gaussians gradients, long step) {
  static Gaussians averages, squares;
  for (int i = 0; i < COUNT; i++) {
    for (int j = 0; j < FLOATS; j++) {
      const float gradient = gradients[i][j], rate = j < QUAT ? 0.001f : 0.03f;
      averages[i][j] += 0.1f * (gradient - averages[i][j]);
      squares[i][j] += 0.001f * (gradient * gradient - squares[i][j]);
      const float average = averages[i][j] / (1 - powf(0.9f, (float)step));
      const float square = squares[i][j] / (1 - powf(0.999f, (float)step));
      gaussians[i][j] -= rate * average / (sqrtf(square) + 1e-10f);
    }
    gaussians[i][OPACITY] = fminf(1, fmaxf(0.01f, gaussians[i][OPACITY]));
  }
}

int main(int argc, char **argv) {
  const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 200;
  static Gaussians gaussians, slopes;
  static Image target, image;
  paint(target);
  scatter(gaussians);

  /* gsplat's convention normalises the quaternions, so Adam may move them freely. */
  j3d_context *context;
  j3d_splat_plan *plan;
  const j3d_splat_desc desc = {.size = sizeof desc,
                               .convention = J3D_SPLAT_GSPLAT,
                               .features = 3,
                               .backward = 1,
                               .gaussians.max = COUNT};
  check(j3d_context_open(NULL, &context));
  check(j3d_splat_plan_create(context, &desc, &plan));

  const j3d_tensor inputs = allocate(context, COUNT, FLOATS), outputs = allocate(context, COUNT, FLOATS);
  j3d_splat_args args = {.size = sizeof args,
                         .means = columns(inputs, MEAN, 3),
                         .scales = columns(inputs, SCALES, 3),
                         .quats = columns(inputs, QUAT, 4),
                         .opacities = columns(inputs, OPACITY, 1),
                         .features = columns(inputs, COLOUR, 3),
                         .cameras = allocate(context, 1, J3D_SPLAT_CAMERA_FLOATS),
                         .width = WIDTH,
                         .height = HEIGHT,
                         .channels_last = 1,
                         .image = allocate(context, HEIGHT * WIDTH, 3)};
  const j3d_splat_gradients gradients = {.size = sizeof gradients,
                                         .image = allocate(context, HEIGHT * WIDTH, 3),
                                         .means = columns(outputs, MEAN, 3),
                                         .scales = columns(outputs, SCALES, 3),
                                         .quats = columns(outputs, QUAT, 4),
                                         .opacities = columns(outputs, OPACITY, 1),
                                         .features = columns(outputs, COLOUR, 3)};
  const j3d_splat_camera camera = {.rotation = {1, 0, 0, 0, 1, 0, 0, 0, 1},
                                   .fx = WIDTH,
                                   .fy = WIDTH,
                                   .cx = WIDTH / 2.0f,
                                   .cy = HEIGHT / 2.0f};
  check(j3d_upload(context, args.cameras.data, &camera, sizeof camera, NULL));

  double first_loss = 0, loss = 0;
  for (long step = 1; step <= steps; step++) {
    check(j3d_upload(context, inputs.data, gaussians, sizeof gaussians, NULL));
    check(j3d_splat_forward_growing(plan, &args, NULL, NULL));
    check(j3d_download(context, image, args.image.data, sizeof image, NULL));
    loss = differentiate_loss(image, target);

    check(j3d_upload(context, gradients.image.data, image, sizeof image, NULL));
    check(j3d_splat_backward(plan, &args, &gradients, NULL));
    check(j3d_download(context, slopes, outputs.data, sizeof slopes, NULL));
    adam_step(gaussians, slopes, step);

    first_loss = step == 1 ? loss : first_loss;
    if (step == 1 || step % 20 == 0 || step == steps)
      printf("step %ld: loss %.6f, PSNR %.1f dB\n", step, loss, -10 * log10(loss));
  }

  void *const buffers[] = {inputs.data, outputs.data,   args.cameras.data,   args.image.data,
                           args.state,  args.workspace, gradients.image.data};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
    j3d_free(context, buffers[i]);
  j3d_splat_plan_destroy(plan);
  j3d_context_close(context);
  if (loss < first_loss)
    return 0;
  fprintf(stderr, "The loss did not fall.\n");
  return 1;
}
