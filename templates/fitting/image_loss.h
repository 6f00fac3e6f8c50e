/* The arguments of image_loss.cu. Both C and C++ read this file. */
#pragma once

enum { IMAGE_LOSS_FORWARD, IMAGE_LOSS_FINISH, IMAGE_LOSS_BACKWARD };
enum { SSIM_RADIUS = 5, SSIM_SLOPES = 3 };
enum { TERM_L1, TERM_SSIM, TERM_MSE, LOSS_TERMS };

/* A batch of images. Its strides are in elements. */
typedef struct {
  void *data;
  long long sample, channel, row, column;
} Images;

typedef struct {
  Images image, target;
  Images grad_image;
  /* The backward pass reads their gradients here. All may be NULL. */
  Images ssim_map;
  float *loss, *terms[LOSS_TERMS];

  float *slopes;   /* [batch, channels, height, SSIM_SLOPES, width], or NULL */
  float *partials; /* [LOSS_TERMS, tiles] */
  int channels, width, height;
  int tiles_across, tiles_down, tiles;
  int border; /* that SSIM's mean leaves out */
  int target_is_bytes;
  float shares[LOSS_TERMS]; /* of one element in each mean */
  float ssim_weight, c1, c2;
} ImageLossArgs;
