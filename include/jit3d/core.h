/* Status codes, contexts and tensors: what every kernel family shares.
 *
 * A struct that begins with `size` can grow. Zero it, set `size` to its sizeof, and fill in what you need:
 * zero is the default of every optional field. Destroying or closing NULL does nothing.
 * The other structs that callers allocate never change. Enums may gain values.
 *
 * No call keeps a string or struct that it is given, unless its comment says so. A callback must return:
 * it may not throw or jump out. The wording of messages may change. */
#ifndef JIT3D_CORE_H
#define JIT3D_CORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define J3D_API extern "C" __attribute__((visibility("default")))
#else
#define J3D_API __attribute__((visibility("default")))
#endif

#define J3D_VERSION "0.1.0"
#define J3D_VERSION_NUMBER 100 /* 10000 * major + 100 * minor + patch */

typedef enum j3d_status {
  J3D_OK = 0,
  J3D_ERROR_ARGUMENT = 1,    /* the call is wrong */
  J3D_ERROR_MEMORY = 2,      /* out of host or device memory */
  J3D_ERROR_UNAVAILABLE = 3, /* no driver, device or compiler, or a frozen cache lacks a kernel */
  J3D_ERROR_UNSUPPORTED = 4, /* the variant does not apply to this problem or target */
  J3D_ERROR_COMPILE = 5,     /* the message holds the compiler's log */
  J3D_ERROR_DEVICE = 6,      /* the driver or a kernel failed */
  J3D_ERROR_CONFIG = 7,      /* a manifest, configuration file or template declaration is malformed */
  J3D_ERROR_IO = 8,          /* a file could not be read or written */
  J3D_ERROR_DATA = 9,        /* a kernel met bad data: see j3d_check */
  J3D_ERROR_MISMATCH = 10    /* a tuning candidate gave a wrong result */
} j3d_status;

/* The J3D_VERSION of the library in use. */
J3D_API const char *j3d_version(void);

/* Why this thread's last failing call failed. Valid until the thread's next call. */
J3D_API const char *j3d_last_error(void);

/* What a program may want to tell apart within one status. */
typedef enum j3d_cause {
  J3D_CAUSE_OTHER = 0,
  J3D_CAUSE_DTYPE = 1,   /* J3D_ERROR_ARGUMENT: a tensor has the wrong dtype */
  J3D_CAUSE_LAYOUT = 2,  /* J3D_ERROR_ARGUMENT: a dense copy of a tensor would do */
  J3D_CAUSE_OVERFLOW = 3 /* J3D_ERROR_DATA: a result is larger than its capacity */
} j3d_cause;

/* Of the same failure as j3d_last_error. */
J3D_API j3d_cause j3d_last_cause(void);

/* ---- Tensors ---- */

typedef enum j3d_dtype {
  J3D_F32 = 1,
  J3D_F16 = 2,
  J3D_BF16 = 3,
  J3D_I32 = 4,
  J3D_F64 = 5,
  J3D_I64 = 6,
  J3D_U8 = 7
} j3d_dtype;

/* Bytes per element, or 0 for an unknown dtype. */
J3D_API size_t j3d_dtype_bytes(j3d_dtype dtype);
/* "f32", "f16", "bf16", "i32", "f64", "i64", "u8", or "unknown". */
J3D_API const char *j3d_dtype_name(j3d_dtype dtype);
J3D_API j3d_status j3d_dtype_parse(const char *name, j3d_dtype *dtype);

/* A row-major matrix in the caller's device memory. */
typedef struct j3d_tensor {
  void *data; /* may be NULL if the tensor is empty */
  j3d_dtype dtype;
  int64_t rows; /* the capacity, if `device_rows` is set */
  int64_t cols;
  int64_t row_stride;         /* in elements; 0 means `cols` */
  const int32_t *device_rows; /* optional: the number of rows in use, in device memory */
} j3d_tensor;

/* A CUstream, cudaStream_t or hipStream_t, or one from j3d_stream_create. NULL is the default stream. */
typedef void *j3d_stream;

/* Where a convenience call gets device memory, aligned to 16 bytes. A stream-ordered allocator keeps its
 * stream in `user`. */
typedef struct j3d_allocator {
  void *(*allocate)(void *user, size_t bytes); /* NULL if it cannot */
  void (*release)(void *user, void *memory);
  void *user;
} j3d_allocator;

/* The problem sizes that a plan should be fast for. Other sizes still work. */
typedef struct j3d_sizes {
  int64_t min;
  int64_t max;      /* 0: no limit */
  int64_t expected; /* the size to tune for, and to assume when the count is on the device; 0: unknown */
} j3d_sizes;

/* The variant that a plan runs at some size. The strings live as long as the plan and are not stable API. */
typedef struct j3d_choice {
  const char *variant; /* such as "wgmma TILE_ROWS=128 ..." */
  const char *origin;  /* "stored", "shipped", "nearest", "default", "cached" or "pinned" */
} j3d_choice;

/* ---- Contexts ---- */

/* A device, its loaded kernels and a cache. Any number of threads may use one at once. */
typedef struct j3d_context j3d_context;

typedef enum j3d_tune_mode {
  J3D_TUNE_DEFAULT = 0, /* JIT3D_TUNE, else auto */
  J3D_TUNE_OFF = 1,     /* use winners and defaults, measure nothing */
  J3D_TUNE_AUTO = 2,    /* time a short list for problems without a winner, within 10 s a context */
  J3D_TUNE_FULL = 3     /* time the whole search space for problems without a final winner */
} j3d_tune_mode;

#define J3D_DEVICE(ordinal) ((ordinal) + 1)

typedef struct j3d_context_options {
  size_t size;
  /* "cuda", "hip" or "host". Default: JIT3D_BACKEND, else the target's, else cuda or hip, whichever has a
   * device. */
  const char *backend;
  /* What to compile for without a device, what the host stands in for, or an older NVIDIA target to run as
   * PTX, which is then named compute_NN. Default: JIT3D_TARGET, else the device's. */
  const char *target;
  int32_t device;            /* J3D_DEVICE(n). Default: the thread's context or device, else device 0 */
  int32_t compile_only;      /* open no device: enough for j3d_emit, j3d_compile and the cache calls */
  const char *cache;         /* Default: JIT3D_CACHE, else under XDG_CACHE_HOME. "" keeps nothing */
  const char *shipped_cache; /* read after `cache`, never written. "": none. Default: JIT3D_SHIPPED_CACHE */
  j3d_tune_mode tune;
  int32_t frozen;        /* never compile or tune. Also set by JIT3D_FROZEN=1 */
  int32_t deterministic; /* take the target's default variants, whatever the cache holds */
  const char *record;    /* a manifest to add each planned problem to. "": none. Default: JIT3D_RECORD */

  /* Optional, and kept with `user` until the context closes. Each runs on a thread that is inside a call on
   * this context, perhaps on several at once, and must not call jit3d. Its text is valid during the call.
   * Later releases may add stages. */
  void (*warn)(void *user, const char *message); /* faults that fail nothing */
  void (*log)(void *user, const char *message);  /* what is compiled, loaded, timed and chosen */
  void (*progress)(void *user, const char *stage, int64_t done, int64_t total); /* "compiling", "tuning" */
  void *user;
} j3d_context_options;

/* `options` may be NULL. The thread's current GPU context is left as found, by this and every other call. */
J3D_API j3d_status j3d_context_open(const j3d_context_options *options, j3d_context **context);

/* Unloads every kernel: finish the context's work and destroy its plans first. */
J3D_API void j3d_context_close(j3d_context *context);

/* The strings live as long as the context. */
typedef struct j3d_context_info {
  size_t size;
  const char *backend;
  const char *target;
  const char *device; /* the model that winners are stored under; "" without a device */
  const char *cache;  /* "" without one */
  int32_t wave_size;
  int32_t multiprocessors;
  int32_t shared_bytes;   /* the most that one block may use */
  int32_t driver_version; /* of CUDA or ROCm: 1000 * major + 10 * minor */
  int64_t compiled;       /* binaries compiled since the context opened */
  int64_t cache_hits;     /* binaries taken from the cache */
  int64_t tuned;          /* winners found */
} j3d_context_info;

J3D_API j3d_status j3d_context_query(j3d_context *context, j3d_context_info *info);

/* Loads the compiler and gives its name and version. */
J3D_API j3d_status j3d_context_compiler(j3d_context *context, const char **name);

/* Waits for `stream`, then reports a data fault that any of the context's kernels recorded, as
 * J3D_ERROR_DATA, and forgets it. The context keeps two: the first bad data (such as a coordinate outside its
 * grid) and the first result that overflowed its capacity. With both, bad data is reported, and the overflow
 * by the next check. A fault that is never checked goes to `warn` when the context closes. */
J3D_API j3d_status j3d_check(j3d_context *context, j3d_stream stream);

/* Gives a word of host memory that a kernel makes non-zero once it has recorded a fault, so reading it waits
 * for nothing. j3d_check says what the fault is, and clears the word when none is left. Rarely, the word is
 * set for a fault that a check has just reported. It is valid until the context closes, but not in a forked
 * child. */
J3D_API j3d_status j3d_fault_flag(j3d_context *context, const volatile int32_t **flag);

#endif
