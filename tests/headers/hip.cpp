/* Compiles only if runtime/hip/api.h agrees with AMD's headers. */
#include "tests/headers/same_abi.h"

namespace ours {
#include "runtime/hip/api.h"
}
using ours::HipProperties;

#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__ /* which would overload hipMalloc */
#include <amd_comgr/amd_comgr.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#define CHECK_PROPERTY(field) CHECK_FIELD(HipProperties, field, hipDeviceProp_tR0600, field)

CHECK_STRUCT(HipProperties, hipDeviceProp_tR0600)
CHECK_PROPERTY(name)
CHECK_PROPERTY(sharedMemPerBlock)
CHECK_PROPERTY(warpSize)
CHECK_PROPERTY(multiProcessorCount)
CHECK_PROPERTY(cooperativeLaunch)
CHECK_PROPERTY(gcnArchName)

GPU_CONSTANTS(CHECK_HIP_CONSTANT)
HIP_CONSTANTS(CHECK_CONSTANT)
GPU_CALLS(CHECK_HIP_CALL)
HIP_CALLS(CHECK_CALL)
RTC_CALLS(CHECK_HIP_CALL)
COMGR_CALLS(CHECK_CALL)
