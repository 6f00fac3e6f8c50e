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

UNCHECKED static int values_per_word(MatrixFormat format) { return format == FORMAT_TF32 ? 1 : 2; }

/* Value `index` of a word. The hardware cuts TF32 operands short rather than rounding them. */
UNCHECKED static float widen(MatrixFormat format, uint32_t word, int index) {
  if (format == FORMAT_TF32)
    return (FloatBits){.bits = word & 0xffffe000}.value;
  const uint32_t half = word >> 16 * index & 0xffff;
  return format == FORMAT_BF16 ? (FloatBits){.bits = half << 16}.value : f16_to_float((unsigned short)half);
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

/* sums = a * b, where a is 16 x depth and b is depth x width. */
typedef struct {
  float a[SIDE][SIDE], b[SIDE][MAX_WIDTH], sums[SIDE][MAX_WIDTH];
} Product;

UNCHECKED static void multiply(Product *product, int depth, int width) {
  enum { AT_ONCE = 8 };
  for (int row = 0; row < SIDE; row++)
    for (int first = 0; first < width; first += AT_ONCE) {
      float sums[AT_ONCE] = {0};
      for (int k = 0; k < depth; k++)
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

/* A lane gets two adjacent values of column lane / 4 instead. */
static void complete_transposed_ldmatrix(void *const *operands, int lanes) {
  for (int lane = 0; lane < lanes; lane++)
    for (int m = 0; m < 4; m++) {
      unsigned word = 0;
      for (int i = 0; i < 2; i++) {
        const unsigned *row = ((MatrixLoad *)operands[8 * m + lane % 4 * 2 + i])->row;
        word |= (row[lane / 8] >> lane / 4 % 2 * 16 & 0xffff) << 16 * i;
      }
      ((MatrixLoad *)operands[lane])->registers[m] = word;
    }
}

static void ldmatrix_x4(int transposed, unsigned *registers, const void *row) {
  check_access(row, 16);
  wave_collective(&(MatrixLoad){registers, row},
                  transposed ? complete_transposed_ldmatrix : complete_ldmatrix);
}

typedef struct {
  MatrixFormat format;
  int depth; /* in units of 16 bytes */
  float *d;
  const unsigned *a, *b;
} Fragments;

UNCHECKED static void complete_mma(void *const *operands, int lanes) {
  require_wave(lanes, 32, "mma.sync");
  const Fragments *first = operands[0];
  const int per_word = values_per_word(first->format);
  Product product;
  for (int lane = 0; lane < lanes; lane++)
    for (int part = 0; part < first->depth; part++)
      for (int i = 0; i < per_word; i++) {
        const Fragments *own = operands[lane];
        const int k = (part * 4 + lane % 4) * per_word + i;
        for (int half = 0; half < 2; half++)
          product.a[lane / 4 + half * 8][k] = widen(own->format, own->a[part * 2 + half], i);
        product.b[k][lane / 4] = widen(own->format, own->b[part], i);
      }
  multiply(&product, first->depth * 4 * per_word, 8);
  for (int lane = 0; lane < lanes; lane++)
    add_nvidia_sums(&product, 8, lane, ((Fragments *)operands[lane])->d);
}

static void mma(MatrixFormat format, int depth, float *d, const unsigned *a, const unsigned *b) {
  wave_collective(&(Fragments){format, depth, d, a, b}, complete_mma);
}

UNCHECKED static void complete_mfma(void *const *operands, int lanes) {
  require_wave(lanes, 64, "MFMA");
  Product product;
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < 4; i++) {
      const Fragments *own = operands[lane];
      product.a[lane % 16][lane / 16 * 4 + i] = widen(own->format, own->a[i / 2], i % 2);
      product.b[lane / 16 * 4 + i][lane % 16] = widen(own->format, own->b[i / 2], i % 2);
    }
  multiply(&product, SIDE, SIDE);
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < 4; i++)
      ((Fragments *)operands[lane])->d[i] += product.sums[lane / 16 * 4 + i][lane % 16];
}

static void mfma_16x16x16(MatrixFormat format, float *d, const unsigned *a, const unsigned *b) {
  wave_collective(&(Fragments){format, 2, d, a, b}, complete_mfma);
}

static void wgmma(MatrixFormat format, int transposed, int width, float *d, unsigned long long a,
                  unsigned long long b) {
  if (a >> 62 != 1 || b >> 62 != 1)
    trap("wgmma is emulated for the 128-byte swizzle only");
  defer(
      &this_thread()->products,
      (Deferred){.target = d, .a = a, .b = b, .size = width, .format = format, .is_transposed = transposed});
}

static void wgmma_commit(void) { this_thread()->products.committed++; }

/* 16 bytes of a row of an operand. The swizzle folds address bits 7 to 9 into bits 4 to 6. */
UNCHECKED static const uint32_t *operand_chunk(uint64_t descriptor, int row, int chunk) {
  const unsigned start = (descriptor & 0x3fff) << 4, panel = (descriptor >> 16 & 0x3fff) << 4,
                 eight_rows = (descriptor >> 32 & 0x3fff) << 4;
  const unsigned address = start + chunk / 8 * panel + row / 8 * eight_rows + row % 8 * 128 + chunk % 8 * 16;
  const void *words = place()->shared + (address ^ (address >> 3 & 0x70));
  check_access(words, 16);
  return words;
}

/* Lines `first` to `first + count` of an operand, as values[line * line_stride + k * k_stride]. */
UNCHECKED static void read_operand(const Deferred *item, uint64_t descriptor, int first, int count,
                                   float *values, int line_stride, int k_stride) {
  const int per_word = values_per_word(item->format), per_chunk = 4 * per_word, depth = 2 * per_chunk;
  const bool across = item->is_transposed;
  for (int row = 0; row < (across ? depth : count); row++)
    for (int column = 0; column < (across ? count : depth); column += per_chunk) {
      const uint32_t *words = across ? operand_chunk(descriptor, row, (first + column) / per_chunk)
                                     : operand_chunk(descriptor, first + row, column / per_chunk);
      for (int i = 0; i < per_chunk; i++)
        values[across ? (column + i) * line_stride + row * k_stride
                      : row * line_stride + (column + i) * k_stride] =
            widen(item->format, words[i >> (per_word - 1)], i & (per_word - 1));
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
    read_operand(item, item->a, first_row, SIDE, (float *)product.a, SIDE, 1);
    read_operand(item, item->b, 0, item->size, (float *)product.b, 1, MAX_WIDTH);
    multiply(&product, 8 * values_per_word(item->format), item->size);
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
    .note_progress = note_progress,
    .cluster_shared = shared_of_rank,
    .shuffle = shuffle,
    .ballot = ballot,
    .f16_to_float = f16_to_float,
    .float_to_f16 = float_to_f16,
    .copy_async = copy_async,
    .commit_copies = commit_copies,
    .wait_copies = wait_copies,
    .ldmatrix_x4 = ldmatrix_x4,
    .mma = mma,
    .mfma_16x16x16 = mfma_16x16x16,
    .wgmma = wgmma,
    .wgmma_commit = wgmma_commit,
    .wgmma_wait = wgmma_wait,
};
