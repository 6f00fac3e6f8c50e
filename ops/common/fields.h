/* The problem fields that several operations have. Each value has one spelling, so each problem has too. */
#pragma once

#include "autotune/operation.h"

enum { MAX_CHANNELS = 65536 };

bool is_count_up_to(const char *value, int64_t most);
bool is_float_dtype(const char *value);
bool is_channel_count(const char *value);
bool is_dimension_count(const char *value);
bool is_flag(const char *value);

/* The index of a word in a list, or of the NULL that ends it. */
int find_word(const char *const *words, const char *value);

#define DTYPE_FIELD                                                                                          \
  { "dtype", "f16, bf16 or f32", is_float_dtype, NULL }
#define CHANNELS_FIELD(name, fallback)                                                                       \
  { name, "from 1 to 65536", is_channel_count, fallback }
#define DIMS_FIELD                                                                                           \
  { "dims", "from 1 to 4", is_dimension_count, "3" }
#define FLAG_FIELD(name)                                                                                     \
  { name, "0 or 1", is_flag, "0" }
