#include "ops/common/fields.h"

bool is_count_up_to(const char *value, int64_t most) {
  int64_t count;
  return *value >= '1' && parse_integer(value, &count) && count <= most;
}

bool is_float_dtype(const char *value) {
  return same(value, "f16") || same(value, "bf16") || same(value, "f32");
}

bool is_channel_count(const char *value) { return is_count_up_to(value, MAX_CHANNELS); }

bool is_dimension_count(const char *value) { return is_count_up_to(value, 4); }

bool is_flag(const char *value) { return same(value, "0") || same(value, "1"); }

int find_word(const char *const *words, const char *value) {
  int index = 0;
  while (words[index] && !same(words[index], value))
    index++;
  return index;
}
