/* Tuning a convolution: on the user's sites, and how far one variant may be from another. */
#pragma once

#include "ops/core/trial.h"

/* These are Implementation's. */
j3d_status layer_size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size);
j3d_status conv_shape_sample(Trial *trial, const Sample *sample);
j3d_status gradient_shape_sample(Trial *trial, const Sample *sample);
void conv_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance);
void gradient_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance);
