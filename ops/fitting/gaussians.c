/* The operators on each Gaussian alone. Each is one kernel, which takes its struct. */
#include "templates/fitting/gaussians.h"

#include <inttypes.h>

#include <jit3d/ops/gaussians.h>

#include "ops/core/binding.h"

#define LAUNCH_ROWS(run, kernel, call, lanes)                                                                \
  LAUNCH_CHAINED((run)->context, run_modules(run)[0], kernel,                                                \
                 blocks_for(run_modules(run)[0], kernel, (call)->gaussians *(lanes)), *(call),               \
                 (run)->stream)

static j3d_status covariances(const j3d_run *run) {
  const j3d_gaussian_covariances_call *call = run->call;
  return LAUNCH_ROWS(run, GAUSSIANS_COVARIANCES, call, 1);
}

static j3d_status covariances_backward(const j3d_run *run) {
  const j3d_gaussian_covariances_backward_call *call = run->call;
  return LAUNCH_ROWS(run, GAUSSIANS_COVARIANCES_BACKWARD, call, 1);
}

static j3d_status check_terms(int64_t degree, int64_t terms) {
  const int64_t needed = (degree + 1) * (degree + 1);
  REQUIRE(terms >= needed, "`coefficients` has %" PRId64 " terms, but degree %" PRId64 " needs %" PRId64,
          terms, degree, needed);
  return J3D_OK;
}

static j3d_status harmonics(const j3d_run *run) {
  const j3d_harmonics_call *call = run->call;
  TRY(check_terms(call->degree, call->terms));
  return LAUNCH_ROWS(run, GAUSSIANS_HARMONICS, call, HARMONICS_LANES);
}

static j3d_status harmonics_backward(const j3d_run *run) {
  const j3d_harmonics_backward_call *call = run->call;
  TRY(check_terms(call->degree, call->terms));
  return LAUNCH_ROWS(run, GAUSSIANS_HARMONICS_BACKWARD, call, HARMONICS_LANES);
}

static j3d_status relocation(const j3d_run *run) {
  const j3d_mcmc_relocation_call *call = run->call;
  return LAUNCH_ROWS(run, GAUSSIANS_RELOCATION, call, 1);
}

static j3d_status noise(const j3d_run *run) {
  const j3d_mcmc_noise_call *call = run->call;
  return LAUNCH_ROWS(run, GAUSSIANS_NOISE, call, 1);
}

static j3d_status neighbour_scales(const j3d_run *run) {
  const j3d_neighbour_scales_call *call = run->call;
  return LAUNCH_ROWS(run, GAUSSIANS_NEIGHBOUR_SCALES, call, 1);
}

j3d_hook gaussian_covariances_reference, gaussian_covariances_backward_reference, harmonics_reference,
    harmonics_backward_reference, mcmc_relocation_reference, mcmc_noise_reference, neighbour_scales_reference;

const Implementation gaussians_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(gaussian_covariances), covariances, .reference = gaussian_covariances_reference},
            {HOOKS_OF(gaussian_covariances_backward), covariances_backward,
             .reference = gaussian_covariances_backward_reference},
            {HOOKS_OF(harmonics), harmonics, .reference = harmonics_reference},
            {HOOKS_OF(harmonics_backward), harmonics_backward, .reference = harmonics_backward_reference},
            {HOOKS_OF(mcmc_relocation), relocation, .reference = mcmc_relocation_reference},
            {HOOKS_OF(mcmc_noise), noise, .reference = mcmc_noise_reference},
            {HOOKS_OF(neighbour_scales), neighbour_scales, .reference = neighbour_scales_reference},
            {0}},
};
