#include "base/spelling.h"

#include <string.h>

#include "base/numbers.h"

enum { LONGEST_NAME = 40 };

static char lower(char letter) {
  return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

void make_lower_case(char *string) {
  for (; *string; string++)
    *string = lower(*string);
}

bool same_in_any_case(const char *a, const char *b) {
  for (; *a && lower(*a) == lower(*b); a++)
    b++;
  return *a == *b;
}

/* Goes on from `value`, and gives the number of digits read, or 0 if they overflow. */
static int read_digits(const char **at, int64_t *value) {
  int count = 0;
  for (; is_digit(**at) || (count && **at == '_' && is_digit((*at)[1])); ++*at) {
    if (**at == '_')
      continue;
    if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, **at - '0', value))
      return 0;
    count++;
  }
  return count;
}

static bool accept(const char **at, char letter) {
  const bool is_next = lower(**at) == letter;
  *at += is_next;
  return is_next;
}

static bool scale_exactly(int64_t *value, int64_t power_of_ten) {
  for (; *value && power_of_ten > 0; power_of_ten--)
    if (__builtin_mul_overflow(*value, 10, value))
      return false;
  for (; power_of_ten < 0 && *value % 10 == 0; power_of_ten++)
    *value /= 10;
  return power_of_ten >= 0;
}

bool parse_typed_integer(const char *string, int64_t *value) {
  const bool is_negative = !accept(&string, '+') && accept(&string, '-');
  int64_t exponent = 0;
  int decimals = 0;
  *value = 0;
  if (!read_digits(&string, value))
    return false;
  if (accept(&string, '.')) {
    decimals = read_digits(&string, value);
    if (!decimals || (decimals > 1 && !*string)) /* 125.000 may be a thousand times 125 */
      return false;
  }
  if (accept(&string, 'e')) {
    accept(&string, '+');
    if (!read_digits(&string, &exponent))
      return false;
  }
  if (*string || !scale_exactly(value, exponent - decimals))
    return false;
  *value = is_negative ? -*value : *value;
  return true;
}

/* The fewest letters to add, drop, change or swap with a neighbour. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {0};
  for (int i = 0; i <= a_length; i++)
    for (int j = 0; j <= b_length; j++) {
      int64_t fewest = i + j;
      if (i && j)
        fewest = min_i64(min_i64(edits[i - 1][j], edits[i][j - 1]) + 1,
                         edits[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1])));
      if (i > 1 && j > 1 && lower(a[i - 1]) == lower(b[j - 2]) && lower(a[i - 2]) == lower(b[j - 1]))
        fewest = min_i64(fewest, edits[i - 2][j - 2] + 1);
      edits[i][j] = (int)fewest;
    }
  return edits[a_length][b_length];
}

/* A slip of the fingers, or one name cut short or spelled out as the other. */
static bool is_close(const char *a, int a_length, const char *b, int b_length, int edits) {
  const int64_t shorter = min_i64(a_length, b_length), longer = max_i64(a_length, b_length);
  return edits <= (longer + 1) / 3 || (shorter >= 2 && strncmp(a, b, shorter) == 0);
}

const char *nearest_name(const char *typed, const char *names) {
  const int typed_length = (int)strnlen(typed, LONGEST_NAME);
  const char *nearest = NULL;
  int fewest = 0;
  while (*(names += strspn(names, ", "))) {
    const int length = (int)min_i64((int64_t)strcspn(names, ", "), LONGEST_NAME);
    const int edits = edit_distance(typed, typed_length, names, length);
    if ((!nearest || edits < fewest) && is_close(typed, typed_length, names, length, edits)) {
      nearest = names;
      fewest = edits;
    }
    names += strcspn(names, ", ");
  }
  return nearest;
}

void suggest_nearest(const char *typed, const char *names) {
  const char *nearest = nearest_name(typed, names);
  if (nearest)
    set_message("%s; did you mean %.*s?", j3d_last_error(), (int)strcspn(nearest, ", "), nearest);
}
