#include "train/checkpoint.h"

#include "base/digest.h"
#include "train/trainer.h"

static size_t bytes_for(int32_t step, int32_t sh_degree, int64_t count) {
  int64_t floats_a_row = 2;
  for (Part part = 0; part < PARTS; part++)
    floats_a_row += GRADIENTS * part_width(sh_degree, part);
  return sizeof(CheckpointHeader) + sizeof(float) * (step + count * floats_a_row) + sizeof(uint64_t);
}

size_t checkpoint_bytes(const j3d_trainer *trainer) {
  return bytes_for(trainer->step, trainer->sh_degree, trainer->count);
}

static j3d_status transfer(const j3d_trainer *trainer, bool is_saving, char **host, void *device,
                           size_t bytes) {
  char *at = *host;
  *host += bytes;
  return is_saving ? j3d_download(trainer->context, at, device, bytes, trainer->stream)
                   : j3d_upload(trainer->context, device, at, bytes, trainer->stream);
}

static j3d_status transfer_tensors(const j3d_trainer *trainer, bool is_saving, char *checkpoint) {
  char *at = checkpoint + sizeof(CheckpointHeader) + sizeof(float) * trainer->step;
  for (Set set = 0; set < GRADIENTS; set++)
    for (Part part = 0; part < PARTS; part++)
      TRY(transfer(trainer, is_saving, &at, trainer->sets[set][part].data,
                   part_bytes(trainer, part, trainer->count)));
  return transfer(trainer, is_saving, &at, trainer->statistics.data, trainer->count * sizeof(float[2]));
}

j3d_status checkpoint_write(const j3d_trainer *trainer, void *checkpoint) {
  CheckpointHeader header = {.version = CHECKPOINT_VERSION,
                             .strategy = trainer->strategy,
                             .steps = trainer->recipe.steps,
                             .sh_degree = trainer->sh_degree,
                             .seed = trainer->seed,
                             .step = trainer->step,
                             .views_hash = trainer->views_hash,
                             .count = trainer->count,
                             .most_pairs = trainer->most_pairs,
                             .overflowed_steps = trainer->overflowed_steps,
                             .extent = trainer->extent};
  memcpy(header.magic, J3D_CHECKPOINT_MAGIC, sizeof header.magic);
  memcpy(mempcpy(checkpoint, &header, sizeof header), trainer->losses, sizeof(float) * trainer->step);
  TRY(transfer_tensors(trainer, true, checkpoint));
  const size_t hashed = checkpoint_bytes(trainer) - sizeof(uint64_t);
  memcpy((char *)checkpoint + hashed, &(uint64_t){hash_bytes(0, checkpoint, hashed)}, sizeof(uint64_t));
  return J3D_OK;
}

static bool is_within(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }

j3d_status checkpoint_read_header(const void *checkpoint, size_t bytes, CheckpointHeader *header) {
  if (bytes < sizeof *header || memcmp(checkpoint, J3D_CHECKPOINT_MAGIC, sizeof header->magic) != 0)
    return FAIL(J3D_ERROR_CONFIG, "this is not a checkpoint");
  memcpy(header, checkpoint, sizeof *header);
  if (header->version != CHECKPOINT_VERSION)
    return FAIL(J3D_ERROR_CONFIG, "the checkpoint is of version %d, but this jit3d reads %d", header->version,
                CHECKPOINT_VERSION);
  const size_t hashed = bytes - sizeof(uint64_t);
  if (!is_within(header->step, 0, header->steps) || !is_within(header->sh_degree, 0, 3) ||
      !is_within(header->count, 1, MOST_GAUSSIANS) || !is_within(header->most_pairs, 0, INT32_MAX) ||
      !is_within(header->overflowed_steps, 0, INT32_MAX) ||
      !(header->extent > 0 && isfinite(header->extent)) ||
      bytes != bytes_for(header->step, header->sh_degree, header->count) ||
      memcmp((const char *)checkpoint + hashed, &(uint64_t){hash_bytes(0, checkpoint, hashed)},
             sizeof(uint64_t)) != 0)
    return FAIL(J3D_ERROR_CONFIG, "the checkpoint is cut short or damaged");
  return J3D_OK;
}

j3d_status start_from_checkpoint(j3d_trainer *trainer, const void *checkpoint, size_t bytes) {
  CheckpointHeader header;
  TRY(checkpoint_read_header(checkpoint, bytes, &header));
  REQUIRE(header.strategy == (int32_t)trainer->strategy, "the checkpoint is of another strategy");
  REQUIRE(header.steps == trainer->recipe.steps, "the checkpoint is of a run of %d steps, not %d",
          header.steps, trainer->recipe.steps);
  REQUIRE(header.sh_degree == trainer->sh_degree, "the checkpoint is of degree %d, not %d", header.sh_degree,
          trainer->sh_degree);
  REQUIRE(header.seed == trainer->seed, "the checkpoint has the seed %d, not %d", header.seed, trainer->seed);
  REQUIRE(header.views_hash == trainer->views_hash,
          "the checkpoint was trained on other photos, at another size, or over another background");
  trainer->step = header.step;
  trainer->count = header.count;
  trainer->extent = header.extent;
  trainer->most_pairs = header.most_pairs;
  trainer->overflowed_steps = header.overflowed_steps;
  memcpy(trainer->losses, (const char *)checkpoint + sizeof header, sizeof(float) * trainer->step);
  TRY(reserve_gaussians(trainer, trainer->count));
  return transfer_tensors(trainer, false, (char *)checkpoint);
}
