/* Warms configs/manifests/all.yaml for each target, and reads the machine code. It takes minutes a target, so
 * .ci/run takes two targets, and `make test-targets` all. */
#include <unistd.h>

#include "autotune/candidates.h"
#include "ops/subject.h"
#include "tests/runtime/miscompiles.h"

#define TOOLS ".toolchains/binutils/bin"
#define MANIFEST "configs/manifests/all.yaml"

/* The instruction that each dtype's convolution should use; NULL for plain arithmetic. */
typedef struct {
  const char *f16, *bf16, *tf32, *f32;
} Products;

static const Products TURING = {.f16 = "HMMA.1688.F32"},
                      AMPERE = {"HMMA.16816.F32 ", "HMMA.16816.F32.BF16", "HMMA.1688.F32.TF32", NULL},
                      CDNA2 = {"v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k",
                               "v_mfma_f32_16x16x4f32", "v_mfma_f32_16x16x4f32"},
                      CDNA3 = {"v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16",
                               "v_mfma_f32_16x16x4_f32", "v_mfma_f32_16x16x4_f32"},
                      RDNA = {.f16 = "v_wmma_f32_16x16x16_f16", .bf16 = "v_wmma_f32_16x16x16_bf16"};

typedef struct {
  const char *tools;
  const Products *products;
  bool is_amd;
  Text keys_read, kinds_disassembled, faults;
  int kernels, with_products, with_float_atomics;
} Audit;

#define FAULT(audit, source, format, ...)                                                                    \
  text_printf(&(audit)->faults, "%s: " format "\n", (source)->label, __VA_ARGS__)

static bool is_first(Text *seen, const char *item) {
  const char *line = text_of("<%s>", item);
  if (strstr(text_string(seen), line))
    return false;
  text_printf(seen, "%s", line);
  return true;
}

static const char *read_binary(const Audit *audit, const char *tool) {
  const Run run = shell("PATH='%s':$PATH %s binary", audit->tools, tool);
  cr_assert_eq(run.exit_code, 0, "%s: %s", tool, run.err);
  return run.out;
}

static long number_after(const char *text, const char *label) {
  CONTAINS(text, label);
  return strtol(strstr(text, label) + strlen(label), NULL, 10);
}

/* A spill shows as a frame in memory. AMD's scalar registers overflow into lanes of vector ones, not there.
 */
static void audit_resources(Audit *audit, const Source *source) {
  const char *report = read_binary(audit, audit->is_amd ? "llvm-readelf --notes" : "cuobjdump -res-usage");
  for (const KernelShape *kernel = source->kernels; kernel < source->kernels + source->kernel_count;
       kernel++) {
    const char *own = strstr(report, text_of(audit->is_amd ? " %s\n    .private" : " %s:\n", kernel->name));
    cr_assert(own, "%s is not in %s", kernel->name, report);
    const long frame = audit->is_amd ? number_after(own, ".private_segment_fixed_size:") +
                                           number_after(own, ".vgpr_spill_count:") * 4
                                     : number_after(own, "STACK:") + number_after(own, "LOCAL:");
    if (frame)
      FAULT(audit, source, "%s spills %ld bytes", kernel->name, frame);

    /* From sm_90 on, a binary counts the KiB that the driver keeps, which is no part of the limit. */
    const long fixed = audit->is_amd ? number_after(report, ".group_segment_fixed_size:")
                                     : number_after(own, "SHARED:") - (target_has("CLUSTER") ? 1024 : 0);
    if (fixed + kernel->shared_bytes > machine_info().shared_bytes)
      FAULT(audit, source, "%s needs %ld bytes of shared memory", kernel->name, fixed + kernel->shared_bytes);
    if (audit->is_amd && number_after(own, ".wavefront_size:") != machine_info().wave_size)
      FAULT(audit, source, "%s has another wave size", kernel->name);
    audit->kernels++;
  }
}

static const char *product_for(const Audit *audit, const char *dtype) {
  const Products *products = audit->products;
  return same(dtype, "f16")    ? products->f16
         : same(dtype, "bf16") ? products->bf16
         : same(dtype, "tf32") ? products->tf32
                               : products->f32;
}

static const char *intended_instruction(Audit *audit, const Request *request, bool is_own) {
  const char *name = request->name;
  if (is_own && starts_with(name, "spconv/") && !ends_with(name, "direct") &&
      params_get(&request->params, "IN_CHANNELS")) {
    const char *product =
        product_for(audit, ends_with(name, "split") ? "bf16" : params_get(&request->params, "Element"));
    audit->with_products += product != NULL;
    return ends_with(name, "wgmma") || ends_with(name, "persistent") || ends_with(name, "conv_split")
               ? "HGMMA"
               : product;
  }
  const bool adds_floats = same(name, "bev/columns") || same(name, "splat/blend_backward");
  audit->with_float_atomics += adds_floats;
  return adds_floats && audit->is_amd ? "_atomic_add_f32" : NULL;
}

/* NVIDIA's disassembler is slow, and a template's instruction depends on its dtype alone. */
static void audit_instructions(Audit *audit, const Request *request, const Source *source, bool is_own) {
  const char *instruction = intended_instruction(audit, request, is_own);
  const char *dtype = params_get(&request->params, "Element");
  if (instruction &&
      (audit->is_amd || is_first(&audit->kinds_disassembled, text_of("%s %s", request->name, dtype))) &&
      !strstr(read_binary(audit, audit->is_amd ? "llvm-objdump -d" : "nvdisasm -c"), instruction))
    FAULT(audit, source, "it has no %s", instruction);
}

static void audit_miscompiles(Audit *audit, const Source *source, const Text *binary) {
  if (!target_has("CLUSTER")) /* the instructions came with sm_90 */
    return;
  const Miscompiles found = find_miscompiles(binary);
  if (found.clamp_comparisons)
    FAULT(audit, source, "%d clamped values are compared with a bound or with themselves",
          found.clamp_comparisons);
  if (found.lost_negations)
    FAULT(audit, source, "%d minima or maxima have lost a negation", found.lost_negations);
}

static void audit_request(Audit *audit, const Request *request, bool is_own) {
  Source source;
  Text binary = {0};
  OK(generate(request, &context->target, context->backend->vendor, &source));
  const Digest key = modules_binary_key(context, &source);
  if (is_first(&audit->keys_read, key.hex)) {
    cr_assert(cache_find_binary(&context->cache, (BinaryQuery){.key = key.hex}, &binary), "%s was not warmed",
              source.label);
    write_bytes(scratch("binary"), binary.data, binary.length);
    audit_resources(audit, &source);
    audit_instructions(audit, request, &source, is_own);
    audit_miscompiles(audit, &source, &binary);
  }
  text_free(&binary);
  text_free(&source.text);
}

static void audit_problem(Audit *audit, const j3d_problem *problem) {
  Subject subject;
  OK(subject_open(context, problem, &subject));
  const Variants *variants = list_variants(problem, J3D_VARIANTS_REACHABLE);
  for (int i = 0; i < variants->count; i++) {
    Variant variant;
    Requests requests;
    OK(candidate_requests(&subject.space, variants->items[i], &variant, &requests));
    /* The short list may set plain arithmetic against the matrix instruction; a default may not use it. */
    const bool is_default = i == 0;
    for (int j = 0; j < requests.count; j++)
      audit_request(audit, &requests.items[j],
                    j == 0 && (is_default || !starts_with(variant.text, "portable")));
  }
  space_close(&subject.space);
}

static void audit_target(const char *target, const Products *products) {
  Audit audit = {.products = products, .is_amd = starts_with(target, "gfx")};
  if (access(TOOLS, F_OK) != 0)
    skip_for_lack_of("the disassemblers");
  audit.tools = keep(realpath(TOOLS, NULL));
  const Run warm =
      shell("jit3d warm '%s' --target %s --jobs 1", (char *)keep(realpath(MANIFEST, NULL)), target);
  cr_assert_eq(warm.exit_code, 0, "%s", warm.err);

  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  open_machine_with(target, (j3d_context_options){.compile_only = true});
  OK(j3d_manifest_load(MANIFEST, &manifest));
  OK(j3d_manifest_problems(manifest, &problems, &count));
  for (size_t i = 0; i < count; i++)
    audit_problem(&audit, &problems[i]);
  j3d_manifest_destroy(manifest);
  cr_assert(audit.kernels > 300 && audit.with_products > 10 && audit.with_float_atomics > 2);
  cr_assert_eq(audit.faults.length, 0, "%s:\n%s", target, text_string(&audit.faults));
  text_free(&audit.keys_read);
  text_free(&audit.kinds_disassembled);
}

Test(compiled, a_planted_miscompile_is_found) {
  const Request planted = {.name = "planted/miscompiled"};
  const CompilerInfo *compiler;
  open_machine_with("sm_90a", (j3d_context_options){.compile_only = true});
  if (context_compiler(context, &compiler) != J3D_OK || compiler->version != 1300)
    skip_for_lack_of("NVRTC 13.0");
  Audit audit = {0};
  Source source;
  Text binary = {0};
  OK(generate(&planted, &context->target, context->backend->vendor, &source));
  OK(context->backend->compile(context->compiler, &context->target, &source, &binary));
  audit_miscompiles(&audit, &source, &binary);
  CONTAINS(text_string(&audit.faults), ": 1 clamped values");
  CONTAINS(text_string(&audit.faults), ": 1 minima or maxima");
  text_free(&audit.faults);
  text_free(&binary);
  text_free(&source.text);
}

#define AUDIT(target, products)                                                                              \
  Test(compiled, target) { audit_target(#target, &(products)); }

AUDIT(sm_75, TURING)
AUDIT(sm_80, AMPERE)
AUDIT(sm_86, AMPERE)
AUDIT(sm_87, AMPERE)
AUDIT(sm_89, AMPERE)
AUDIT(sm_90a, AMPERE)
AUDIT(sm_100, AMPERE)
AUDIT(sm_110, AMPERE)
AUDIT(sm_120, AMPERE)
AUDIT(gfx90a, CDNA2)
AUDIT(gfx942, CDNA3)
AUDIT(gfx1100, RDNA)
AUDIT(gfx1201, RDNA)
