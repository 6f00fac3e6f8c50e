/* The prelude and templates/common/, on every machine. */
#include <math.h>

#include "ops/common/scan.h"
#include "ops/common/sort.h"
#include "reference/values.h"
#include "tests/support/probes.h"

static const int SIZES[] = {0, 1, 31, 33, 255, 257, 2047, 2048, 2049, 20 * 2048 + 5};

static const Module *load_request(j3d_status made, const Request *request) {
  const Module *module;
  OK(made);
  OK(modules_load(context, request, 1, &module));
  return module;
}

static void verify_scan(int capacity, int count, bool wide) {
  Random random = {capacity};
  Request request;
  uint32_t *values = keep(calloc(capacity + 1, 4));
  for (int i = 0; i < capacity; i++)
    values[i] = (uint32_t)random_bits(&random);
  const size_t bytes = (size_t)capacity * (wide ? 8 : 4);
  void *input = on_device(values, capacity * 4L);
  const ScanJob job = {input,
                       wide ? on_device(NULL, bytes) : input,
                       on_device(NULL, 8),
                       count < capacity ? on_device(&count, 4) : NULL,
                       capacity,
                       on_device(NULL, scan_workspace_bytes(capacity))};
  OK(scan_exclusive(context, load_request(scan_request(wide, &request), &request), &job, NULL));
  const void *sums = on_host(job.sums, bytes);
  uint64_t total = 0, wrong = 0;
  for (int i = 0; i < count; total += values[i++])
    wrong += wide ? ((const uint64_t *)sums)[i] != total : ((const uint32_t *)sums)[i] != (uint32_t)total;
  for (int i = count; i < capacity; i++)
    wrong += wide ? ((const uint64_t *)sums)[i] != UINT64_MAX : ((const uint32_t *)sums)[i] != values[i];
  cr_assert_eq(wrong, 0, "%d of %d", count, capacity);
  cr_assert_eq(*(uint64_t *)on_host(job.total, 8), total);
}

ON_EVERY_MACHINE(primitives, scan) {
  for (int i = 0; i < COUNT_OF(SIZES); i++) {
    verify_scan(SIZES[i], SIZES[i], i % 2);
    verify_scan(SIZES[i] + 3000, SIZES[i], !(i % 2));
  }
}

/* The output is right if its pairs are the input's, in rising order of key and then of position. Where only
 * the device knows the count, the same goes for the bits. */
static void verify_sort(int capacity, int count, int key_bytes, int bits, uint64_t spread) {
  Random random = {capacity + bits};
  Request request;
  char *keys = keep(calloc(capacity + 1, key_bytes));
  uint32_t *positions = keep(calloc(capacity + 1, 4));
  for (int i = 0; i < capacity; i++) {
    memcpy(keys + (size_t)i * key_bytes, &(uint64_t){random_bits(&random) & spread}, key_bytes);
    positions[i] = i;
  }
  const size_t bytes = (size_t)capacity * key_bytes;
  const SortJob job = {key_bytes,
                       count < capacity ? 8 * key_bytes : bits,
                       on_device(keys, bytes),
                       on_device(positions, capacity * 4L),
                       on_device(NULL, bytes),
                       on_device(NULL, capacity * 4L),
                       count < capacity ? on_device(&count, 4) : NULL,
                       capacity,
                       on_device(NULL, sort_workspace_bytes(key_bytes, capacity)),
                       false,
                       count < capacity ? on_device(&bits, 4) : NULL};
  OK(sort_pairs(context, load_request(sort_request(key_bytes, &request), &request), &job, NULL));
  const char *sorted = on_host(job.sorted_keys, bytes);
  const uint32_t *from = on_host(job.sorted_values, capacity * 4L);
  uint64_t previous = 0;
  int right = 0;
  for (; right < count && from[right] < (uint32_t)count; right++) {
    uint64_t key = 0;
    memcpy(&key, sorted + (size_t)right * key_bytes, key_bytes);
    const bool is_its_key = memcmp(&key, keys + (size_t)from[right] * key_bytes, key_bytes) == 0;
    key &= UINT64_MAX >> (64 - bits);
    if (!is_its_key || key < previous || (right && key == previous && from[right] <= from[right - 1]))
      break;
    previous = key;
  }
  cr_assert_eq(right, count, "%d of %d keys of %d bits go wrong at %d", count, capacity, bits, right);
  cr_assert(count == capacity || from[count] == UINT32_MAX);
  cr_assert_arr_eq(on_host(job.keys, bytes), keys, bytes);
}

ON_EVERY_MACHINE(primitives, sort) {
  for (int i = 0; i < COUNT_OF(SIZES); i++)
    verify_sort(SIZES[i] + i % 2 * 3000, SIZES[i], 4, 32 - 3 * i, UINT64_MAX);
  verify_sort(5000, 5000, 8, 64, UINT64_MAX);
  verify_sort(5000, 4999, 8, 41, 0x8000010100000003);
  verify_sort(5000, 5000, 4, 9, 0);
}

Test(full_size, scan_and_sort_gpu) {
  open_machine("gpu");
  verify_scan(30000001, 30000001, true);
  verify_sort(10000001, 10000001, 4, 32, UINT64_MAX);
  verify_sort(10000001, 9000000, 8, 64, 0xff000000000f00ff);
}

ON_EVERY_MACHINE(primitives, hash_table) {
  enum { DISTINCT = 500, INSERTED = 2 * DISTINCT, ASKED = 3 * DISTINCT, SLOTS = 511 }; /* nearly full */
  Random random = {1};
  uint64_t keys[ASKED] = {0, UINT64_MAX - 1};
  for (int i = 2; i < ASKED; i++)
    keys[i] = i >= DISTINCT && i < INSERTED ? keys[i - DISTINCT] : random_bits(&random) << 32;
  const Module *module = load_module("probes/hash", "");
  ProbeArgs args = {on_device(keys, sizeof keys),
                    on_device(NULL, ASKED * 4L),
                    {on_device(NULL, SLOTS * sizeof(HashSlot)), SLOTS},
                    INSERTED};
  OK(LAUNCH(context, module, 0, blocks_for(module, 0, args.count), args, NULL));
  args.count = ASKED;
  OK(LAUNCH(context, module, 1, blocks_for(module, 1, args.count), args, NULL));
  const int *rows = on_host(args.output, ASKED * 4L);
  for (int i = 0; i < ASKED; i++)
    cr_assert_eq(rows[i], i < INSERTED ? i % DISTINCT : -1, "key %d", i);
}

/* Small integers make it exact. */
static void verify_tile_product(const char *element, j3d_dtype dtype) {
  Random random = {2};
  float operands[512];
  for (int i = 0; i < 512; i++)
    value_store(dtype, operands, i, random_below(&random, 33) - 16);
  const ProbeArgs args = {.input = on_device(operands, sizeof operands), .output = on_device(NULL, 1024)};
  OK(LAUNCH(context, load_module("probes/tile", text_of("Element=%s", element)), 0, 1, args, NULL));
  const float *sums = on_host(args.output, 1024);
  for (int i = 0; i < 256; i++) {
    double expected = 0;
    for (int k = 0; k < 16; k++)
      expected +=
          value_load(dtype, operands, i / 16 * 16 + k) * value_load(dtype, operands, 256 + k * 16 + i % 16);
    cr_assert_eq(sums[i], expected, "%s, row %d, column %d", element, i / 16, i % 16);
  }
}

ON_EVERY_MACHINE(primitives, tile_product) {
  verify_tile_product("f16", J3D_F16);
  if (target_has("MMA_DEEP") || !target_has("MMA_SYNC"))
    verify_tile_product("bf16", J3D_BF16);
  if (target_has("MMA_DEEP") || target_has("MFMA"))
    verify_tile_product("tf32", J3D_F32);
  if (target_has("MFMA"))
    verify_tile_product("f32", J3D_F32);
}

/* Every value of the type, the midpoint to the next, and the floats either side of that. */
ON_GPU_AND_HOST(primitives, rounding) {
  enum { COUNT = 4 << 16 };
  float *values = keep(calloc(COUNT, 4));
  for (j3d_dtype dtype = J3D_F16; dtype <= J3D_BF16; dtype++) {
    for (int64_t bits = 0; bits < 1 << 16; bits++) {
      const uint16_t three[] = {bits, bits + 1, bits - 1};
      const double value = value_load(dtype, three, 0), next = value_load(dtype, three, 1);
      const float middle =
          (float)(value + (isinf(next) ? value - value_load(dtype, three, 2) : next - value) / 2);
      memcpy(values + 4 * bits,
             (float[]){(float)value, middle, nextafterf(middle, 0), nextafterf(middle, 2 * middle)}, 16);
    }
    const ProbeArgs args = {.input = on_device(values, COUNT * 4L), .output = on_device(NULL, COUNT * 4L)};
    OK(LAUNCH(context, load_module("probes/convert", text_of("Element=%s", j3d_dtype_name(dtype))), 0,
              COUNT / 128, args, NULL));
    const float *rounded = on_host(args.output, COUNT * 4L);
    for (int i = 0; i < COUNT; i++) {
      uint16_t bits;
      value_store(dtype, &bits, 0, values[i]);
      if (isnan(values[i]) ? !isnan(rounded[i]) : rounded[i] != value_load(dtype, &bits, 0))
        cr_assert_fail("%a became %a in %s", values[i], rounded[i], j3d_dtype_name(dtype));
    }
  }
}

ON_GPU_AND_HOST(primitives, clusters) {
  enum { BLOCKS = 24, CLUSTER = 4 };
  if (!target_has("CLUSTER"))
    cr_skip_test("skipped: needs a GPU with thread-block clusters");
  const ProbeArgs args = {.output = on_device(NULL, BLOCKS * 4L), .count = CLUSTER};
  OK(launch_with(
      context,
      &(Launch){load_module("probes/cluster", "")->kernels, BLOCKS, &args, sizeof args, .cluster = CLUSTER},
      NULL));
  const int *numbers = on_host(args.output, BLOCKS * 4L);
  for (int block = 0; block < BLOCKS; block++)
    cr_assert_eq(numbers[block], block / CLUSTER * CLUSTER + (block + 1) % CLUSTER);
}
