/* What we use of the protocol by which NVTX 3 lets a profiler in. A test holds it against NVIDIA's headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PROTOCOL_VERSION = 3, MESSAGE_IS_ASCII = 1 };
enum { EXPORT_CALLBACKS = 1, EXPORT_VERSION = 3 };
enum { MODULE_DOMAINS = 5, LAST_MODULE = 6 };
enum { SLOT_PUSH = 4, SLOT_POP = 5, SLOT_CREATE_DOMAIN = 12, SLOTS_IN_MODULE = 16 };

typedef struct {
  uint16_t version, size;
  uint32_t category;
  int32_t colour_type;
  uint32_t colour;
  int32_t payload_type, reserved;
  uint64_t payload;
  int32_t message_type;
  const char *message;
} RangeAttributes;

typedef void (*Slot)(void);
typedef void *(*CreateDomain)(const char *name);
typedef int (*PushRange)(void *domain, const RangeAttributes *attributes);
typedef int (*PopRange)(void *domain);

typedef struct {
  size_t size;
  /* Gives the addresses of a module's slots, into which the profiler writes its functions. */
  int (*find_slots)(int module, Slot ***slots, unsigned *count);
} CallbacksExport;

typedef struct {
  size_t size;
  uint32_t version, reserved;
  void (*note_profiler_version)(uint32_t version);
} VersionExport;

/* The profiler's InitializeInjectionNvtx2. It returns 0 if it declines. */
typedef int (*Inject)(const void *(*find_export)(uint32_t id));
