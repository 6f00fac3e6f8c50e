/* A profiler that prints each range, indented by its depth. It knows the protocol from NVIDIA's headers
 * alone, and holds ours against them. PROFILER_DECLINES makes it turn the program down. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/nvtx.h"

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define SAME_FIELD(Ours, ours, Theirs, theirs)                                                               \
  SAME(offsetof(Ours, ours), offsetof(Theirs, theirs));                                                      \
  SAME(sizeof((Ours){0}.ours), sizeof((Theirs){0}.theirs))

SAME(PROTOCOL_VERSION, NVTX_VERSION);
SAME(MESSAGE_IS_ASCII, NVTX_MESSAGE_TYPE_ASCII);
SAME(EXPORT_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(EXPORT_VERSION, NVTX_ETID_VERSIONINFO);
SAME(MODULE_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(LAST_MODULE, NVTX_CB_MODULE_SYNC);
SAME(SLOT_PUSH, NVTX_CBID_CORE2_DomainRangePushEx);
SAME(SLOT_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(SLOT_CREATE_DOMAIN, NVTX_CBID_CORE2_DomainCreateA);
SAME(SLOTS_IN_MODULE, NVTX_CBID_CORE2_SIZE);
SAME(sizeof(RangeAttributes), sizeof(nvtxEventAttributes_t));
SAME_FIELD(RangeAttributes, version, nvtxEventAttributes_t, version);
SAME_FIELD(RangeAttributes, size, nvtxEventAttributes_t, size);
SAME_FIELD(RangeAttributes, message_type, nvtxEventAttributes_t, messageType);
SAME_FIELD(RangeAttributes, message, nvtxEventAttributes_t, message);
SAME(sizeof(CallbacksExport), sizeof(NvtxExportTableCallbacks));
SAME_FIELD(CallbacksExport, find_slots, NvtxExportTableCallbacks, GetModuleFunctionTable);
SAME(sizeof(VersionExport), sizeof(NvtxExportTableVersionInfo));
SAME_FIELD(VersionExport, version, NvtxExportTableVersionInfo, version);
SAME_FIELD(VersionExport, note_profiler_version, NvtxExportTableVersionInfo, SetInjectionNvtxVersion);

static char domain_name[32];
static _Thread_local int depth;

static nvtxDomainHandle_t create_domain(const char *name) {
  snprintf(domain_name, sizeof domain_name, "%s", name);
  return (nvtxDomainHandle_t)domain_name;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range) {
  if (range->version != NVTX_VERSION || range->size != sizeof *range ||
      range->messageType != NVTX_MESSAGE_TYPE_ASCII)
    abort();
  fprintf(stderr, "%*s%s@%s\n", 2 * depth, "", (const char *)domain, range->message.ascii);
  return depth++;
}

static int pop(nvtxDomainHandle_t domain) {
  if (domain != (nvtxDomainHandle_t)domain_name || depth == 0)
    abort();
  return --depth;
}

__attribute__((destructor)) static void report_open_ranges(void) { fprintf(stderr, "%d left open\n", depth); }

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_export);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_export) {
  static const unsigned SIZES[] = {
      [NVTX_CB_MODULE_CORE] = NVTX_CBID_CORE_SIZE,     [NVTX_CB_MODULE_CUDA] = NVTX_CBID_CUDA_SIZE,
      [NVTX_CB_MODULE_OPENCL] = NVTX_CBID_OPENCL_SIZE, [NVTX_CB_MODULE_CUDART] = NVTX_CBID_CUDART_SIZE,
      [NVTX_CB_MODULE_CORE2] = NVTX_CBID_CORE2_SIZE,   [NVTX_CB_MODULE_SYNC] = NVTX_CBID_SYNC_SIZE};
  const NvtxExportTableCallbacks *callbacks = find_export(NVTX_ETID_CALLBACKS);
  const NvtxExportTableVersionInfo *version = find_export(NVTX_ETID_VERSIONINFO);
  NvtxFunctionTable table;
  unsigned size;
  version->SetInjectionNvtxVersion(NVTX_VERSION);
  if (version->version != NVTX_VERSION || find_export(NVTX_ETID_SIZE) ||
      callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_SIZE, &table, &size))
    abort();
  for (NvtxCallbackModule module = NVTX_CB_MODULE_CORE; module <= NVTX_CB_MODULE_SYNC; module++) {
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size < SIZES[module])
      abort();
    for (unsigned i = 1; i < SIZES[module]; i++)
      *table[i] = abort;
  }
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return !getenv("PROFILER_DECLINES");
}
