#include "runtime/trace.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/library.h"
#include "runtime/nvtx.h"

enum { NAME_BYTES = 512 };

atomic_bool trace_is_wanted = true;

/* Profilers fill in every module, though we call only one. */
static Slot slots[LAST_MODULE + 1][SLOTS_IN_MODULE];
static Slot *slot_addresses[LAST_MODULE + 1][SLOTS_IN_MODULE + 1];
static void *domain;

static int find_slots(int module, Slot ***addresses, unsigned *count) {
  if (module < 1 || module > LAST_MODULE)
    return 0;
  for (int i = 1; i < SLOTS_IN_MODULE; i++)
    slot_addresses[module][i] = &slots[module][i];
  if (addresses)
    *addresses = slot_addresses[module];
  if (count)
    *count = SLOTS_IN_MODULE;
  return 1;
}

static void note_profiler_version(uint32_t version) { (void)version; }

static const void *find_export(uint32_t id) {
  static const CallbacksExport CALLBACKS = {sizeof CALLBACKS, find_slots};
  static const VersionExport VERSION = {sizeof VERSION, PROTOCOL_VERSION, 0, note_profiler_version};
  return id == EXPORT_CALLBACKS ? (const void *)&CALLBACKS : id == EXPORT_VERSION ? &VERSION : NULL;
}

static bool let_profiler_in(void) {
  const char *path = secure_getenv("NVTX_INJECTION64_PATH");
  void *profiler = path && *path ? library_open(path) : NULL;
  const Slot *calls = slots[MODULE_DOMAINS];
  Inject inject;
  return profiler &&
         library_bind_all(profiler, path, (const char *const[]){"InitializeInjectionNvtx2", NULL}, &inject) ==
             J3D_OK &&
         inject(find_export) && calls[SLOT_CREATE_DOMAIN] && calls[SLOT_PUSH] && calls[SLOT_POP];
}

static void attach(void) {
  if (let_profiler_in())
    domain = ((CreateDomain)slots[MODULE_DOMAINS][SLOT_CREATE_DOMAIN])("jit3d");
  else
    trace_is_wanted = false;
}

bool trace_push(const char *format, ...) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, attach);
  if (!trace_is_wanted)
    return false;
  char name[NAME_BYTES];
  va_list values;
  va_start(values, format);
  vsnprintf(name, sizeof name, format, values);
  va_end(values);
  const RangeAttributes range = {
      .version = PROTOCOL_VERSION, .size = sizeof range, .message_type = MESSAGE_IS_ASCII, .message = name};
  ((PushRange)slots[MODULE_DOMAINS][SLOT_PUSH])(domain, &range);
  return true;
}

void trace_pop(void) { ((PopRange)slots[MODULE_DOMAINS][SLOT_POP])(domain); }
