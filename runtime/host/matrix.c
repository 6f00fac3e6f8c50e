/* The matrix instructions. Their layouts are those of NVIDIA's PTX ISA, and of AMD's CDNA 2 and 3 and RDNA 3
 * and 4. */
#include "runtime/host/matrix.h"

#include <string.h>

#include "base/numbers.h"
#include "runtime/host/formats.h"
#include "runtime/host/instructions.h"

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

/* ---- NVIDIA ---- */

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

void ldmatrix_x4(int transposed, unsigned *registers, const void *row) {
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

void mma(MatrixFormat format, int depth, float *d, const unsigned *a, const unsigned *b) {
  wave_collective(&(Fragments){format, depth, d, a, b}, complete_mma);
}

void wgmma(MatrixFormat format, int transposed, int width, float *d, unsigned long long a,
           unsigned long long b) {
  if (a >> 62 != 1 || b >> 62 != 1)
    trap("wgmma is emulated for the 128-byte swizzle only");
  defer(
      &this_thread()->products,
      (Deferred){.target = d, .a = a, .b = b, .size = width, .format = format, .is_transposed = transposed});
}

void wgmma_from_registers(int transposed, int width, float *d, const unsigned *a, unsigned long long b,
                          int is_first) {
  if (b >> 62 != 1)
    trap("wgmma is emulated for the 128-byte swizzle only");
  defer(&this_thread()->products, (Deferred){.target = d,
                                             .source = a,
                                             .b = b,
                                             .size = width,
                                             .format = FORMAT_BF16,
                                             .is_transposed = transposed,
                                             .overwrites = is_first});
}

void wgmma_commit(void) { this_thread()->products.committed++; }

/* 16 bytes of a row of an operand. The swizzle folds address bits 7 to 9 into bits 4 to 6. */
UNCHECKED static const uint32_t *operand_chunk(uint64_t descriptor, int row, int chunk) {
  const unsigned start = (descriptor & 0x3fff) << 4, panel = (descriptor >> 16 & 0x3fff) << 4,
                 eight_rows = (descriptor >> 32 & 0x3fff) << 4;
  const unsigned address = start + chunk / 8 * panel + row / 8 * eight_rows + row % 8 * 128 + chunk % 8 * 16;
  const void *words = this_thread()->place.shared + (address ^ (address >> 3 & 0x70));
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

/* As late as the instruction may, so that a kernel which changes them too soon goes wrong. */
UNCHECKED static void take_registers(const Deferred *item, int lane, Product *product) {
  const unsigned *words = item->source;
  for (int i = 0; i < 8; i++)
    product->a[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2] =
        widen(item->format, words[i / 2], i % 2);
  if (item->overwrites)
    memset(item->target, 0, item->size / 2 * sizeof(float));
}

/* Each warp of a warpgroup has 16 of the rows. */
static void complete_wgmma(void *const *operands, int lanes) {
  require_wave(lanes, 32, "wgmma");
  const ProductWait *first = operands[0];
  const int first_row = this_thread()->place.thread / lanes % 4 * SIDE;
  for (int lane = 0; lane < lanes; lane++)
    if (((const ProductWait *)operands[lane])->due != first->due)
      trap("the lanes of a warp issued different numbers of wgmma instructions");
  for (int i = 0; i < first->due; i++) {
    const Deferred *item = &first->queue->items[i];
    Product product;
    if (!item->source)
      read_operand(item, item->a, first_row, SIDE, (float *)product.a, SIDE, 1);
    for (int lane = 0; item->source && lane < lanes; lane++)
      take_registers(&((ProductWait *)operands[lane])->queue->items[i], lane, &product);
    read_operand(item, item->b, 0, item->size, (float *)product.b, 1, MAX_WIDTH);
    multiply(&product, 8 * values_per_word(item->format), item->size);
    for (int lane = 0; lane < lanes; lane++)
      add_nvidia_sums(&product, item->size, lane, ((ProductWait *)operands[lane])->queue->items[i].target);
  }
}

void wgmma_wait(int still_pending) {
  DeferredQueue *queue = &this_thread()->products;
  ProductWait wait = {queue, count_due(queue, still_pending)};
  wave_collective(&wait, complete_wgmma);
  retire(queue, wait.due);
}

/* ---- AMD ---- */

/* Where an AMD instruction keeps its matrices. A lane has part of row `lane % 16` of each operand, and of
 * that column of the sums. */
typedef struct {
  const char *name;
  int lanes, values;                                                        /* of an operand, in each lane */
  int (*depth_of)(int sixteen, int value), (*row_of)(int sixteen, int sum); /* `sixteen` is lane / 16 */
} AmdLayout;

static int in_fours(int sixteen, int index) { return sixteen * 4 + index; }
static int in_eights(int sixteen, int index) { return sixteen * 8 + index; }
static int alternately(int sixteen, int index) { return index * 2 + sixteen; }
static int alternately_in_fours(int sixteen, int index) { return index / 4 * 8 + sixteen * 4 + index % 4; }
static int one_each(int sixteen, int index) { return sixteen + index; }
static int all_twice(int sixteen, int index) { return (void)sixteen, index; }

static const AmdLayout AMD_LAYOUTS[] = {
    [MFMA_16X16X16] = {"MFMA", 64, 4, in_fours, in_fours},
    [MFMA_16X16X4] = {"MFMA", 64, 1, one_each, in_fours},
    [WMMA_REPEATED] = {"WMMA", 32, 16, all_twice, alternately},
    [WMMA_PACKED] = {"WMMA", 32, 8, alternately_in_fours, in_eights},
};

typedef struct {
  const AmdLayout *layout;
  MatrixFormat format;
  float *d;
  const unsigned *a, *b;
} AmdFragments;

static void require_repeated(void *const *operands) {
  for (int lane = 0; lane < SIDE; lane++) {
    const AmdFragments *low = operands[lane], *high = operands[lane + SIDE];
    if (memcmp(low->a, high->a, 32) != 0 || memcmp(low->b, high->b, 32) != 0)
      trap("this WMMA needs the same operands in lanes %d and %d", lane, lane + SIDE);
  }
}

UNCHECKED static void complete_amd_product(void *const *operands, int lanes) {
  const AmdLayout *layout = ((const AmdFragments *)operands[0])->layout;
  require_wave(lanes, layout->lanes, layout->name);
  if (layout == &AMD_LAYOUTS[WMMA_REPEATED])
    require_repeated(operands);
  Product product;
  int depth = 0;
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < layout->values; i++) {
      const AmdFragments *own = operands[lane];
      const int k = layout->depth_of(lane / SIDE, i);
      product.a[lane % SIDE][k] = widen(own->format, own->a[i / 2], i % 2);
      product.b[k][lane % SIDE] = widen(own->format, own->b[i / 2], i % 2);
      depth = (int)max_i64(depth, k + 1);
    }
  multiply(&product, depth, SIDE);
  for (int lane = 0; lane < lanes; lane++)
    for (int i = 0; i < SIDE * SIDE / lanes; i++)
      ((AmdFragments *)operands[lane])->d[i] += product.sums[layout->row_of(lane / SIDE, i)][lane % SIDE];
}

void amd_product(AmdInstruction instruction, MatrixFormat format, float *d, const unsigned *a,
                 const unsigned *b) {
  wave_collective(&(AmdFragments){&AMD_LAYOUTS[instruction], format, d, a, b}, complete_amd_product);
}
