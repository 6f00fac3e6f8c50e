/* The operator's launch, and its registration. */
#include <jit3d/operation.h>

#include "acme_interpolate.h"

static j3d_status launch(const j3d_run *run) {
  const acme_interpolate_call *call = run->call;
  int64_t per_block;
  const j3d_status status = j3d_variant_constant(run->variant, "PER_BLOCK", &per_block);
  if (status != J3D_OK)
    return status;
  const j3d_launch kernel = {.size = sizeof kernel,
                             .kernel = "interpolate",
                             .blocks = (call->queries * call->channels + per_block - 1) / per_block,
                             .args = call,
                             .args_bytes = sizeof *call};
  return j3d_variant_launch(run->variant, &kernel, run->stream);
}

/* A file's text as a string, by way of the assembler. C23 has #embed for this. */
#define EMBED(name, path)                                                                                    \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                    \
  extern __attribute__((visibility("hidden"))) const char(name)[]

EMBED(DECLARATION, "acme_interpolate.yaml");
EMBED(TEMPLATE, "interpolate.cu");

j3d_hook acme_interpolate_reference;

j3d_status jit3d_plugin(void) {
  static const j3d_op_hooks OPERATORS[] = {
      {"acme_interpolate", sizeof(acme_interpolate_call), launch, .reference = acme_interpolate_reference},
      {0}};
  const char *const files[] = {"interpolate.cu", TEMPLATE, NULL};
  const j3d_operation_desc desc = {.size = sizeof desc,
                                   .name = "acme_interpolate",
                                   .space = DECLARATION,
                                   .files = files,
                                   .operators = OPERATORS};
  return j3d_operation_register(&desc);
}
