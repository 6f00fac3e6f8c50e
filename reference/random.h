/* SplitMix64: seeded, and the same everywhere. */
#pragma once

#include <stdint.h>

typedef struct {
  uint64_t state;
} Random;

static inline uint64_t random_bits(Random *random) {
  uint64_t z = random->state += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

/* In [0, 1), and exact as a float. */
static inline double random_unit(Random *random) { return (double)(random_bits(random) >> 40) * 0x1p-24; }

static inline double random_between(Random *random, double low, double high) {
  return low + (high - low) * random_unit(random);
}

static inline int random_below(Random *random, int limit) {
  return (int)(random_bits(random) % (uint64_t)limit);
}
