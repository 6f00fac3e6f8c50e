typedef struct {
  int *values;
  long long count;
} RampArgs;
