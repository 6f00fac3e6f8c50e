/* The structs of probe.yaml. jit3d_plugin registers it. */
#pragma once

#include <jit3d/jit3d.h>

typedef struct {
  j3d_call head;
  j3d_integers axes;
  j3d_integer channels;
  j3d_tensor input, output;
} DoubleCall;

typedef struct {
  j3d_call head;
  double rate;
  j3d_tensor_list weights, changes;
  j3d_tensor steps;
} StepCall;

typedef struct {
  j3d_call head;
  j3d_integer rows;
  j3d_tensor values;
  j3d_integer capacity;
  j3d_tensor kept, count;
} SelectCall;

typedef struct {
  j3d_call head;
  j3d_integer rows;
  j3d_tensor values;
  j3d_integer capacity;
  j3d_tensor kept, gathered;
} GatherCall;
