/* Fragment layouts are those of NVIDIA's PTX ISA and AMD's CDNA ISA. */
#include "runtime/host/instructions.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/host/scheduler.h"

/* For arithmetic on local arrays with fixed bounds, where checks would take most of a sanitized run. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

typedef union {
  float value;
  uint32_t bits;
} FloatBits;

static const ThreadPlace *place(void) { return &this_thread()->place; }

/* ---- Conversions ---- */

UNCHECKED static float f16_to_float(unsigned short half) {
  FloatBits result = {.bits = (half & 0x7fffu) << 13};
  if ((half & 0x7c00) == 0x7c00)
    result.bits |= 0x7f800000;
  else if (half & 0x7c00)
    result.bits += (127 - 15) << 23;
  else
    result.value = (float)(half & 0x3ff) * 0x1p-24f;
  result.bits |= (half & 0x8000u) << 16;
  return result.value;
}

static unsigned short float_to_f16(float value) {
  const uint32_t bits = (FloatBits){value}.bits, sign = bits >> 16 & 0x8000;
  const FloatBits size = {.bits = bits & 0x7fffffff};
  if (size.bits > 0x7f800000)
    return 0x7fff;
  if (size.value >= 65520.0f)
    return sign | 0x7c00;
  if (size.value < 0x1p-14f) /* adding a half rounds to a multiple of 2^-24, the subnormal step */
    return sign | ((FloatBits){size.value + 0.5f}.bits & 0x7ff);
  return sign | (size.bits - ((127 - 15) << 23) + 0xfff + (size.bits >> 13 & 1)) >> 13;
}

UNCHECKED static float widen(int is_bf16, unsigned short half) {
  return is_bf16 ? (FloatBits){.bits = (uint32_t)half << 16}.value : f16_to_float(half);
}

/* ---- Exchanges within a wave ---- */

typedef struct {
  unsigned value;
  int lane;
  uint64_t result;
} Exchange;

static void complete_nothing(void *const *operands, int lanes) { (void)operands, (void)lanes; }

static void sync_wave(void) { wave_collective(NULL, complete_nothing); }

static void complete_shuffle(void *const *operands, int lanes) {
  for (int lane = 0; lane < lanes; lane++) {
    Exchange *own = operands[lane];
    own->result = ((const Exchange *)operands[own->lane & (lanes - 1)])->value;
  }
}

static unsigned shuffle(unsigned value, int lane) {
  Exchange exchange = {.value = value, .lane = lane};
  wave_collective(&exchange, complete_shuffle);
  return (unsigned)exchange.result;
}

static void complete_ballot(void *const *operands, int lanes) {
  uint64_t votes = 0;
  for (int lane = 0; lane < lanes; lane++)
    votes |= (uint64_t)((const Exchange *)operands[lane])->value << lane;
  for (int lane = 0; lane < lanes; lane++)
    ((Exchange *)operands[lane])->result = votes;
}

static unsigned long long ballot(int vote) {
  Exchange exchange = {.value = vote != 0};
  wave_collective(&exchange, complete_ballot);
  return exchange.result;
}

/* ---- Asynchronous operations take effect at their wait ---- */

static void defer(DeferredQueue *queue, Deferred item) {
  if (queue->count == queue->capacity) {
    const int capacity = 2 * queue->capacity + 16;
    Deferred *items = realloc(queue->items, capacity * sizeof *items);
    if (!items)
      trap("out of host memory");
    queue->items = items;
    queue->capacity = capacity;
  }
  item.group = queue->committed;
  queue->items[queue->count++] = item;
}

static int count_due(const DeferredQueue *queue, int still_pending) {
  int due = 0;
  while (due < queue->count && queue->items[due].group < queue->committed - still_pending)
    due++;
  return due;
}

static void retire(DeferredQueue *queue, int count) {
  queue->count -= count;
  if (count)
    memmove(queue->items, queue->items + count, queue->count * sizeof *queue->items);
}

static void check_access(const void *shared, int bytes) {
  const ptrdiff_t offset = (const unsigned char *)shared - place()->shared;
  if (offset < 0 || offset + bytes > shared_size() || offset % bytes)
    trap("a %d-byte access at offset %td of %d bytes of shared memory", bytes, offset, shared_size());
}

/* The target is poisoned at once, so that a thread still reading it shows too. */
static void copy_async(void *shared, const void *global, int bytes, int present) {
  check_access(shared, bytes);
  if ((uintptr_t)global % bytes)
    trap("a %d-byte copy from the misaligned address %p", bytes, global);
  memset(shared, POISON, bytes);
  defer(&this_thread()->copies,
        (Deferred){.target = shared, .source = present ? global : NULL, .size = bytes});
}

static void commit_copies(void) { this_thread()->copies.committed++; }

static void wait_copies(int still_pending) {
  DeferredQueue *queue = &this_thread()->copies;
  const int due = count_due(queue, still_pending);
  for (const Deferred *copy = queue->items; due && copy < queue->items + due; copy++)
    if (copy->source)
      memcpy(copy->target, copy->source, copy->size);
    else
      memset(copy->target, 0, copy->size);
  retire(queue, due);
}

/* ---- Matrix instructions ---- */

enum { SIDE = 16, MAX_WIDTH = 256 };

static void require_wave(int lanes, int needed, const char *instruction) {
  if (lanes != needed)
    trap("%s needs waves of %d, and this target's are %d", instruction, needed, lanes);
}

/* sums = a * b, where a is 16 x 16 and b is 16 x width. */
typedef struct {
  float a[SIDE][SIDE], b[SIDE][MAX_WIDTH], sums[SIDE][MAX_WIDTH];
} Product;

UNCHECKED static void multiply(Product *product, int width) {
  enum { AT_ONCE = 8 };
  for (int row = 0; row < SIDE; row++)
    for (int first = 0; first < width; first += AT_ONCE) {
      float sums[AT_ONCE] = {0};
      for (int k = 0; k < SIDE; k++)
        for (int i = 0; i < AT_ONCE; i++)
          sums[i] += product->a[row][k] * product->b[k][first + i];
      memcpy(&product->sums[row][first], sums, sizeof sums);
    }
}

/* The accumulator layout that mma.sync and wgmma share. */
UNCHECKED static void add_nvidia_sums(const Product *product, int width, int lane, float *d) {
  for (int i = 0; i < width / 2; i++)
    d[i] += product->sums[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2];
}

typedef struct {
  unsigned *registers;
  const unsigned *row;
} MatrixLoad;

/* Lanes 8m to 8m + 7 name the rows of matrix m; a lane gets two adjacent values of row lane / 4 of each. */
static void complete_ldmatrix(void *const *operands, int lanes) {
  for (int lane = 0; lane < lanes; lane++)
    for (int m = 0; m < 4; m++)
      ((MatrixLoad *)operands[lane])->registers[m] =
          ((MatrixLoad *)operands[8 * m + lane / 4])->row[lane % 4];
}

static void ldmatrix_x4(unsigned *registers, const void *row) {
  check_access(row, 16);
  wave_collective(&(MatrixLoad){registers, row}, complete_ldmatrix);
}

typedef struct {
  int is_bf16;
  float *d;
  const unsigned *a, *b;
} Fragments;

UNCHECKED static float value_in(const Fragments *fragments, const unsigned *registers, int index) {
  return widen(fragments->is_bf16, (unsigned short)(registers[index / 2] >> index % 2 * 16));
}

UNCHECKED static void complete_mma(void *const *operands, int lanes) {
  require_wave(lanes, 32, "mma.sync");
  Product product;
  for (int lane = 0; lane < lanes; lane++) {
    const Fragments *own = operands[lane];
    for (int i = 0; i < 8; i++)
      product.a[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] = value_in(own, own->a, i);
    for (int i = 0; i < 4; i++)
      product.b[lane % 4 * 2 + i % 2 + i / 2 * 8][lane / 4] = value_in(own, own->b, i);
  }
  multiply(&product, 8);
  for (int lane = 0; lane < lanes; lane++)
    add_nvidia_sums(&product, 8, lane, ((Fragments *)operands[lane])->d);
}

static void mma_m16n8k16(int is_bf16, float *d, const unsigned *a, const unsigned *b) {
  wave_collective(&(Fragments){is_bf16, d, a, b}, complete_mma);
}

UNCHECKED static void complete_mfma(void *const *operands, int lanes) {
  require_wave(lanes, 64, "MFMA");
  Product product;
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < 4; i++) {
      const Fragments *own = operands[lane];
      product.a[lane % 16][lane / 16 * 4 + i] = value_in(own, own->a, i);
      product.b[lane / 16 * 4 + i][lane % 16] = value_in(own, own->b, i);
    }
  multiply(&product, SIDE);
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < 4; i++)
      ((Fragments *)operands[lane])->d[i] += product.sums[lane / 16 * 4 + i][lane % 16];
}

static void mfma_16x16x16(int is_bf16, float *d, const unsigned *a, const unsigned *b) {
  wave_collective(&(Fragments){is_bf16, d, a, b}, complete_mfma);
}

static void wgmma(int is_bf16, int width, float *d, unsigned long long a, unsigned long long b) {
  if (a >> 62 != 1 || b >> 62 != 1)
    trap("wgmma is emulated for the 128-byte swizzle only");
  defer(&this_thread()->products, (Deferred){.target = d, .a = a, .b = b, .size = width, .flag = is_bf16});
}

static void wgmma_commit(void) { this_thread()->products.committed++; }

/* One row of a K-major operand. The swizzle folds address bits 7 to 9 into bits 4 to 6. */
UNCHECKED static void read_operand_row(uint64_t descriptor, int row, int is_bf16, float *values,
                                       size_t stride) {
  const unsigned start = (descriptor & 0x3fff) << 4, eight_rows = (descriptor >> 32 & 0x3fff) << 4;
  for (int chunk = 0; chunk < 2; chunk++) {
    const unsigned address = start + row / 8 * eight_rows + row % 8 * 128 + chunk * 16;
    const unsigned short *halves = (const void *)(place()->shared + (address ^ (address >> 3 & 0x70)));
    check_access(halves, 16);
    for (int i = 0; i < 8; i++)
      values[(chunk * 8 + i) * stride] = widen(is_bf16, halves[i]);
  }
}

typedef struct {
  DeferredQueue *queue;
  int due;
} ProductWait;

/* Each warp of a warpgroup has 16 of the rows. */
static void complete_wgmma(void *const *operands, int lanes) {
  require_wave(lanes, 32, "wgmma");
  const ProductWait *first = operands[0];
  const int first_row = place()->thread / lanes % 4 * SIDE;
  for (int lane = 0; lane < lanes; lane++)
    if (((const ProductWait *)operands[lane])->due != first->due)
      trap("the lanes of a warp issued different numbers of wgmma instructions");
  for (int i = 0; i < first->due; i++) {
    const Deferred *item = &first->queue->items[i];
    Product product;
    for (int row = 0; row < SIDE; row++)
      read_operand_row(item->a, first_row + row, item->flag, product.a[row], 1);
    for (int column = 0; column < item->size; column++)
      read_operand_row(item->b, column, item->flag, &product.b[0][column], MAX_WIDTH);
    multiply(&product, item->size);
    for (int lane = 0; lane < lanes; lane++)
      add_nvidia_sums(&product, item->size, lane, ((ProductWait *)operands[lane])->queue->items[i].target);
  }
}

static void wgmma_wait(int still_pending) {
  DeferredQueue *queue = &this_thread()->products;
  ProductWait wait = {queue, count_due(queue, still_pending)};
  wave_collective(&wait, complete_wgmma);
  retire(queue, wait.due);
}

const Emulator EMULATOR = {
    .place = place,
    .sync_wave = sync_wave,
    .sync_block = sync_block,
    .sync_cluster = sync_cluster,
    .yield = yield_thread,
    .cluster_shared = shared_of_rank,
    .shuffle = shuffle,
    .ballot = ballot,
    .f16_to_float = f16_to_float,
    .float_to_f16 = float_to_f16,
    .copy_async = copy_async,
    .commit_copies = commit_copies,
    .wait_copies = wait_copies,
    .ldmatrix_x4 = ldmatrix_x4,
    .mma_m16n8k16 = mma_m16n8k16,
    .mfma_16x16x16 = mfma_16x16x16,
    .wgmma = wgmma,
    .wgmma_commit = wgmma_commit,
    .wgmma_wait = wgmma_wait,
};
