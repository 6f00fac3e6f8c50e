/* The part of DLPack 1.3 by which a framework describes a tensor with no call into Python.
 * python/tests/test_foreign_structs.py compares it with torch's copy of the standard's header. */
#pragma once

#include <stdint.h>

enum { DL_MAJOR_VERSION = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_ROCM = 10 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4 };

typedef struct {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
} DlTensor;

typedef struct {
  uint32_t major, minor;
  const void *earlier;
  void (*unused[3])(void);
  /* Optional. It fails with a Python exception. The pointers are the tensor's own. */
  int (*describe)(void *object, DlTensor *tensor);
} DlExchange;
