/* The part of XLA's foreign function interface that the handlers use, so that building needs no jaxlib.
 * A struct may end before XLA's does. python/tests/test_foreign_structs.py compares them with jaxlib's
 * c_api.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR_VERSION = 0, XLA_METADATA_EXTENSION = 1 };
enum { XLA_INVALID_ARGUMENT = 3, XLA_INTERNAL = 13 };
enum { XLA_S32 = 4, XLA_S64 = 5, XLA_U8 = 6, XLA_U32 = 8 };
enum { XLA_F16 = 10, XLA_F32 = 11, XLA_F64 = 12, XLA_BF16 = 16 };
enum { XLA_SCALAR_ATTRIBUTE = 3, XLA_STRING_ATTRIBUTE = 4 };

typedef struct XlaError XlaError;

typedef struct XlaExtension {
  size_t struct_size;
  int type;
  struct XlaExtension *next;
} XlaExtension;

#define XLA_STRUCT                                                                                           \
  size_t struct_size;                                                                                        \
  XlaExtension *extension_start

typedef struct {
  XLA_STRUCT;
  int major_version, minor_version;
} XlaVersion;

typedef struct {
  size_t struct_size;
  XlaVersion api_version;
  uint32_t traits;
} XlaMetadata;

typedef struct {
  XlaExtension extension_base;
  XlaMetadata *metadata;
} XlaMetadataExtension;

/* ---- Calls into XLA ---- */

typedef struct {
  XLA_STRUCT;
  const char *message;
  int errc;
} XlaErrorArgs;

typedef struct {
  XLA_STRUCT;
  void *ctx;
  void *stream;
} XlaStreamArgs;

typedef struct {
  XLA_STRUCT;
  void *ctx;
  int32_t device_ordinal;
} XlaDeviceArgs;

typedef struct {
  XLA_STRUCT;
  XlaVersion api_version;
  const void *internal_api;
  XlaError *(*create_error)(XlaErrorArgs *args);
  void (*unused[3])(void);
  XlaError *(*get_stream)(XlaStreamArgs *args);
  void (*also_unused[12])(void);
  XlaError *(*get_device)(XlaDeviceArgs *args);
} XlaApi;

/* ---- Calls from XLA ---- */

typedef struct {
  XLA_STRUCT;
  int dtype;
  void *data;
  int64_t rank;
  const int64_t *dims;
} XlaBuffer;

typedef struct {
  XLA_STRUCT;
  int64_t size;
  const int *types;
  const XlaBuffer **buffers;
} XlaBuffers;

typedef struct {
  const char *ptr;
  size_t len;
} XlaString;

typedef struct {
  int dtype;
  const void *value;
} XlaScalar;

typedef struct {
  XLA_STRUCT;
  int64_t size;
  const int *types;
  const XlaString **names;
  const void **attrs;
} XlaAttributes;

typedef struct {
  XLA_STRUCT;
  const XlaApi *api;
  void *ctx;
  int stage;
  XlaBuffers args, rets;
  XlaAttributes attrs;
} XlaCallFrame;
