#include "cli/verbs/features.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool features_choose_dtype(const Arguments *arguments, const Array *features, j3d_dtype *dtype) {
  const char *name = option(arguments, "--dtype");
  *dtype = features->kind == 'f' && features->item_bytes == 2 ? J3D_F16 : J3D_F32;
  return !name ||
         (j3d_dtype_parse(name, dtype) == J3D_OK &&
          (*dtype == J3D_F16 || *dtype == J3D_BF16 || *dtype == J3D_F32)) ||
         MISUSED("--dtype is '%s', but must be f16, bf16 or f32", name);
}

/* The first element that is not finite, or the count. */
static int64_t find_non_finite(const Array *array) {
  int64_t at = 0;
  while (at < array->count && isfinite(array_at(array, at)))
    at++;
  return at;
}

bool features_are_finite(const Array *array) { return find_non_finite(array) == array->count; }

static bool check_range(const Array *output, j3d_dtype dtype) {
  const int64_t at = find_non_finite(output);
  return at == output->count || FAILED("element %" PRId64 " of the result does not fit in %s%s", at,
                                       j3d_dtype_name(dtype), dtype == J3D_F16 ? "; use --dtype f32" : "");
}

bool features_write(Session *session, const j3d_tensor *tensor, Array output, bool is_from_finite,
                    const char *path) {
  const bool fine = session_fetch_array(session, tensor, &output) &&
                    (!is_from_finite || check_range(&output, tensor->dtype)) &&
                    array_write_npy(path, &output);
  free(output.data);
  return fine;
}
