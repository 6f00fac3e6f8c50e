/* What the two stand-ins share. */
#pragma once

#include <stddef.h>

#include "tests/standin/standin.h"

#define EXPORTED __attribute__((visibility("default")))

/* Gives a common call both vendors' names. Their types must agree with the library's own declarations. */
#define EXPORT_COMMON(name, cuda, hip, Result, ...)                                                          \
  EXPORTED Result cuda(__VA_ARGS__) __attribute__((alias(#name)));                                           \
  EXPORTED Result hip(__VA_ARGS__) __attribute__((alias(#name)));
#define EXPORT(name, Result, ...) EXPORTED Result name(__VA_ARGS__);

enum { INVALID_VALUE = 1, NO_DEVICE = 100, MAX_THREADS = 1024 };

typedef enum { MEMORY, MAPPED_MEMORY, STREAM, EVENT, MODULE, FUNCTION, RECORDING, GRAPH } Kind;

typedef struct Resource {
  struct Resource *next;
  Kind kind;
  int device;
  char *data; /* memory, or a module's image */
  size_t bytes;
  struct Resource *module; /* of a function */
  int shared_limit;        /* of a function */
  uint64_t capture;        /* in progress on a stream */
  bool is_in_part;         /* of a stream */
  uint64_t recorded_in;    /* the capture in which an event was last recorded */
  bool is_recorded;        /* of an event */
  Launches launches;       /* that a stream is capturing, or a graph holds */
} Resource;

/* Each vendor's file defines these. */
extern EXPORTED Standin standin;
extern const bool IS_CUDA;
/* The blocks that can be alive at once. A cooperative launch of more would hang. */
int room_on(const void *stream);

/* What a call is for: ENTERING is finding or changing the current device. */
typedef enum { WORKING, ENTERING, RELEASING } Purpose;

/* The result of the call that is starting: 0 unless its turn to fail has come. */
int injected(const char *call, Purpose purpose);
int complain(const char *call, const char *expectation);

#define PASS(call)                                                                                           \
  do {                                                                                                       \
    const int passed = (call);                                                                               \
    if (passed != 0)                                                                                         \
      return passed;                                                                                         \
  } while (0)
#define MAY_FAIL() PASS(injected(__func__, WORKING))
#define EXPECT(condition) PASS((condition) ? 0 : (complain(__func__, #condition), INVALID_VALUE))

int gpu_count(void);
bool is_gpu(int device);
int capability_of(const char *arch);

/* NULL unless it is alive, of that kind, and on the current device. */
Resource *find(const void *handle, Kind kind);
bool is_capturing(const void *stream);
bool is_in_part(const void *stream);

int copy(void *to, const void *from, size_t bytes, void *stream);

typedef struct {
  void *function, *stream, **parameters;
  unsigned grid[3], block[3], shared_bytes;
  Launches counts;
} KernelLaunch;

int launch(const KernelLaunch *kernel);
