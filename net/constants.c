/* The weights on the device: the file's own, and those that folding makes. */
#include <stdlib.h>
#include <string.h>

#include <jit3d/device.h>
#include <jit3d/operation.h>

#include "net/passes.h"

enum { ALIGNMENT = 256, STAGING_BYTES = 1 << 20 };

j3d_status constant_convert(Graph *graph, Value **weight, j3d_dtype dtype) {
  Value *given = *weight;
  if (!given->recipe || given->dtype == dtype || !is_float(given->dtype) || !is_float(dtype))
    return J3D_OK;
  TRY(graph_add_view(graph, given, given->rank, given->shape, weight));
  (*weight)->parent = NULL;
  (*weight)->dtype = dtype;
  (*weight)->recipe = given->recipe;
  (*weight)->is_external = true;
  return J3D_OK;
}

size_t graph_place_constants(Graph *graph) {
  size_t total = 0;
  for (const Step *step = graph->steps; step; step = step->next)
    for (const Port *port = step->call.ports; port; port = port->next) {
      Value *value = value_root(port->value);
      if (!value->recipe || value->bytes)
        continue;
      value->offset = total;
      value->bytes = value_bytes(value);
      total += round_up((int64_t)value->bytes, ALIGNMENT);
    }
  return total;
}

/* A weight of one element stands for any number. */
static double element_of(const char *file, const Weight *weight, int64_t index) {
  int64_t aligned;
  const size_t bytes = j3d_dtype_bytes(weight->dtype);
  memcpy(&aligned, file + weight->offset + (weight->elements == 1 ? 0 : index) * bytes, bytes);
  return j3d_element(&(j3d_tensor){.data = &aligned, .dtype = weight->dtype, .rows = 1, .cols = 1}, 0, 0);
}

/* Element 2c is channel c's scale, and the next its bias. They are composed in doubles, from the last map. */
static double affine_element(const char *file, const Recipe *recipe, int64_t index) {
  double scale = 1, bias = -0.0; /* which, unlike 0, keeps the sign of a zero that it is added to */
  for (; recipe; recipe = recipe->earlier) {
    if (recipe->bias)
      bias += scale * element_of(file, recipe->bias, index / 2);
    scale *= recipe->scale ? element_of(file, recipe->scale, index / 2) : 1;
  }
  return index % 2 ? bias : scale;
}

/* Through page-locked memory, since the driver loads no kernel while it copies from any other. */
static j3d_status send(const Upload *job, char *device, const char *host, size_t bytes) {
  for (size_t at = 0; at < bytes; at += STAGING_BYTES) {
    const size_t part = bytes - at < STAGING_BYTES ? bytes - at : STAGING_BYTES;
    TRY(j3d_upload(job->context, device + at, memcpy(job->staging, host + at, part), part, job->stream));
  }
  return J3D_OK;
}

static j3d_status upload(const Upload *job, const Value *value) {
  const Recipe *recipe = value->recipe;
  const char *file = job->file;
  char *device = job->weights + value->offset;
  if (recipe->weight && recipe->weight->dtype == value->dtype)
    return send(job, device, file + recipe->weight->offset, value->bytes);
  const j3d_tensor made = {.data = malloc(value->bytes),
                           .dtype = value->dtype,
                           .rows = value_rows(value) * value_columns(value),
                           .cols = 1};
  if (!made.data)
    return OUT_OF_MEMORY();
  for (int64_t i = 0; i < made.rows; i++)
    j3d_element_store(&made, i, 0,
                      recipe->weight    ? element_of(file, recipe->weight, i)
                      : recipe->indices ? json_number_value(json_array_get(recipe->indices, i))
                                        : affine_element(file, recipe, i));
  const j3d_status status = send(job, device, made.data, value->bytes);
  free(made.data);
  return status;
}

static j3d_status upload_all(Upload *job) {
  j3d_context *context = job->context;
  TRY(j3d_stream_create(context, &job->stream)); /* a private one waits for none of the caller's work */
  j3d_status status = j3d_malloc_mapped(context, STAGING_BYTES, &job->staging);
  for (int i = 0; status == J3D_OK && i < job->count; i++)
    status = upload(job, job->values[i]);
  j3d_free_mapped(context, job->staging);
  j3d_stream_destroy(context, job->stream);
  return status;
}

static void *run_upload(void *state) {
  Upload *job = state;
  if ((job->status = upload_all(job)) != J3D_OK)
    FORMAT(job->message, "%s", j3d_last_error());
  return NULL;
}

j3d_status upload_begin(Graph *graph, Upload *job) {
  size_t values = 0;
  for (const Value *value = graph->values; value; value = value->next)
    values++;
  TRY(graph_allocate(graph, values * sizeof(Value *), (void *)&job->values));
  for (const Value *value = graph->values; value; value = value->next)
    if (value->recipe && value->bytes)
      job->values[job->count++] = value;
  return pthread_create(&job->thread, NULL, run_upload, job) == 0 ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status upload_finish(Upload *job) {
  pthread_join(job->thread, NULL);
  return job->status == J3D_OK ? J3D_OK : FAIL(job->status, "%s", job->message);
}
