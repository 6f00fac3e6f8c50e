#include "base/text.h"

static const struct {
  const char *name;
  size_t bytes;
} DTYPES[] = {
    {"unknown", 0},         [J3D_F32] = {"f32", 4}, [J3D_F16] = {"f16", 2}, [J3D_BF16] = {"bf16", 2},
    [J3D_I32] = {"i32", 4}, [J3D_F64] = {"f64", 8}, [J3D_I64] = {"i64", 8}, [J3D_U8] = {"u8", 1}};

static int index_of(j3d_dtype dtype) { return (unsigned)dtype < COUNT_OF(DTYPES) ? (int)dtype : 0; }

size_t j3d_dtype_bytes(j3d_dtype dtype) { return DTYPES[index_of(dtype)].bytes; }

const char *j3d_dtype_name(j3d_dtype dtype) { return DTYPES[index_of(dtype)].name; }

j3d_status j3d_dtype_parse(const char *name, j3d_dtype *dtype) {
  REQUIRE_POINTER(name);
  REQUIRE_POINTER(dtype);
  for (int i = 1; i < COUNT_OF(DTYPES); i++)
    if (same(DTYPES[i].name, name)) {
      *dtype = (j3d_dtype)i;
      return J3D_OK;
    }
  return FAIL(J3D_ERROR_ARGUMENT, "'%s' is not a dtype; expected f32, f16, bf16, f64, i32, i64 or u8", name);
}
