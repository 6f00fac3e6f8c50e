/* What the kernel must give, in float64 and on the host. */
#include <jit3d/operation.h>

#include "acme_interpolate.h"

j3d_hook acme_interpolate_reference;

j3d_status acme_interpolate_reference(const j3d_run *run) {
  const acme_interpolate_call *call = run->call;
  for (int64_t query = 0; query < call->queries; query++)
    for (int64_t channel = 0; channel < call->channels; channel++) {
      double sum = 0;
      for (int64_t i = 0; i < call->indices.cols; i++) {
        const int64_t point = (int64_t)j3d_element(&call->indices, query, i);
        if (point >= 0 && point < call->points)
          sum += j3d_element(&call->weights, query, i) * j3d_element(&call->features, point, channel);
      }
      j3d_element_store(&call->output, query, channel, sum);
    }
  return J3D_OK;
}
