enum { STABLE_THREADS = 128, STABLE_BLOCKS = 2 };

typedef struct {
  int checks, wrong_line;
  int sum, least, claimed;
  unsigned unsigned_sum, unsigned_least, unsigned_claimed;
  unsigned long long wide_sum, wide_claimed;
  float float_sum;
} StableResults;

typedef struct {
  StableResults *results;
  float two; /* which the compiler cannot fold */
} StableArgs;
