/* The weights on the device: the file's own, and those that folding makes. */
#include <stdatomic.h>
#include <string.h>

#include <jit3d/device.h>
#include <jit3d/operation.h>

#include "net/passes.h"

enum { ALIGNMENT = 256, CHUNK_BYTES = 1 << 20, BYTES_A_SENDER = 4 << 20 };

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

/* Its bytes from `begin` to `end`, which are multiples of an element's. */
static void write_part(const char *file, const Value *value, size_t begin, size_t end, char *to) {
  const Recipe *recipe = value->recipe;
  if (recipe->weight && recipe->weight->dtype == value->dtype) {
    memcpy(to, file + recipe->weight->offset + begin, end - begin);
    return;
  }
  const int64_t bytes = (int64_t)j3d_dtype_bytes(value->dtype), first = (int64_t)begin / bytes;
  const j3d_tensor part = {
      .data = to, .dtype = value->dtype, .rows = (int64_t)end / bytes - first, .cols = 1};
  for (int64_t i = first; i < first + part.rows; i++)
    j3d_element_store(&part, i - first, 0,
                      recipe->weight    ? element_of(file, recipe->weight, i)
                      : recipe->indices ? json_number_value(json_array_get(recipe->indices, i))
                                        : affine_element(file, recipe, i));
}

/* Through page-locked memory, since the driver loads no kernel while it copies from any other. */
static j3d_status send_chunk(const Upload *job, size_t begin, char *staging, j3d_stream stream) {
  const size_t end = min_i64((int64_t)begin + CHUNK_BYTES, (int64_t)job->bytes);
  for (int i = 0; i < job->count; i++) {
    const Value *value = job->values[i];
    const size_t from = max_i64((int64_t)begin, (int64_t)value->offset),
                 to = min_i64((int64_t)end, (int64_t)(value->offset + value->bytes));
    if (from < to)
      write_part(job->file, value, from - value->offset, to - value->offset, staging + (from - begin));
  }
  return j3d_upload(job->context, job->weights + begin, staging, end - begin, stream);
}

static j3d_status send_chunks(Upload *job) {
  j3d_stream stream;
  void *staging = NULL;
  TRY(j3d_stream_create(job->context, &stream)); /* a private one waits for none of the caller's work */
  j3d_status status = j3d_malloc_mapped(job->context, CHUNK_BYTES, &staging);
  for (size_t begin; status == J3D_OK && (begin = atomic_fetch_add(&job->taken, CHUNK_BYTES)) < job->bytes;)
    status = send_chunk(job, begin, staging, stream);
  j3d_free_mapped(job->context, staging);
  j3d_stream_destroy(job->context, stream);
  return status;
}

static void *run_sender(void *state) {
  Upload *job = state;
  const j3d_status status = send_chunks(job);
  if (status != J3D_OK && atomic_exchange(&job->status, status) == J3D_OK)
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
  const int64_t wanted = min_i64(1 + (int64_t)job->bytes / BYTES_A_SENDER, MOST_SENDERS);
  while (job->senders < wanted && pthread_create(&job->threads[job->senders], NULL, run_sender, job) == 0)
    job->senders++;
  return job->senders ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status upload_finish(Upload *job) {
  for (int i = 0; i < job->senders; i++)
    pthread_join(job->threads[i], NULL);
  return job->status == J3D_OK ? J3D_OK : FAIL(job->status, "%s", job->message);
}
