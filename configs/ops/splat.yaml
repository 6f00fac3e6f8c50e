# The Gaussian rasterizer, as docs/splat.md defines it. `size` is the number of Gaussians: the more there are, the fuller
# the bins and the smaller the splats. GROUP and HOLD concern the backward pass alone.

fields:
  convention: {values: [inria, gsplat], default: inria}
  features: {range: [0, 4096], default: 0, parameter: FEATURES, about: 'The width of `colors`, or 0 for harmonics'}
  sh_degree: {range: [0, 4], default: 0, parameter: SH_DEGREE, about: The active one}
  alpha: {range: [0, 1], default: 0, parameter: ALPHA}
  depth: {range: [0, 1], default: 0, parameter: DEPTH}
  inverse_depth: {range: [0, 1], default: 0, parameter: INVERSE_DEPTH}
  fast: {range: [0, 1], default: 0, parameter: FAST, about: Approximate the image}
  backward: {range: [0, 1], default: 0, parameter: BACKWARD}
  absolute_gradient: {range: [0, 1], default: 0, parameter: ABSOLUTE}
  deterministic: {range: [0, 1], default: 0}
  camera_model: {values: [pinhole, ortho, fisheye], default: pinhole, hide_default: true, about: "The last two need gsplat's convention"}
sizes: {typical: 1000000, largest: 268435456, least: 65536}

operators:
  splat:
    about: Renders activated Gaussians for each camera.
    arguments:
      - &scene
        gaussians: {extent: [0, 2147483647]}
        views: {extent: [1, 16777216]}
        scenes:
          {range: [0, 16777216], default: 0, about: 'If not 0, a batch of so many, each seen by an equal run of the views'}
        inria_shapes: {range: [0, 1], default: 0, about: 'One view with no axis for it, and opacities as a column'}
        width: {range: [1, 32768]}
        height: {range: [1, 32768]}
        means: {in: f32, shape: [scenes if scenes, gaussians, 3], counted: true}
        scales: {in: f32, shape: [scenes if scenes, gaussians, 3], when: '!covariances', about: Standard deviations}
        quats: {in: f32, shape: [scenes if scenes, gaussians, 4], when: '!covariances', about: 'As w, x, y, z'}
        covariances: {in: f32, shape: [scenes if scenes, gaussians, 6], optional: true, about: 'As xx, xy, xz, yy, yz, zz'}
        opacities: {in: f32, shape: [scenes if scenes, gaussians, [1 if inria_shapes]]}
        coefficients: {extent: [0, 2147483647]}
        sh: {in: f32, shape: [scenes if scenes, gaussians, [coefficients, 3]], when: '!features'}
        more_coefficients: {extent: [0, 2147483647]}
        sh_rest:
          {in: f32, shape: [scenes if scenes, gaussians, [more_coefficients, 3]], when: '!features', optional: true,
           about: If `sh` has only the first}
        colors_per_view: {range: [0, 1], default: 0}
        colors:
          {in: f32, shape: [views if colors_per_view, scenes if scenes && !colors_per_view, gaussians, features], when: features}
        cameras: {in: f32, shape: [views, 20], about: Each is a j3d_splat_camera}
        background_per_view: {range: [0, 1], default: 0}
        background: {in: f32, shape: [views if background_per_view, ['features ? features : 3']], optional: true}
        channels_last: {range: [0, 1], default: 0}
        antialiasing: {range: [0, 1], default: 0}
        scale_modifier: {real: [0, 3.4028235e38], default: 1}
        low_pass: {real: [0, 3.4028235e38], default: 0.3, about: The variance added on the screen}
        near_plane: {real: [0, 3.4028235e38], default: 0.2}
        far_plane: {real: [0, inf], default: 3e38}
        max_alpha: {real: [0.01, 0.99999994], default: 0.99}
        radius_clip: {real: [0, 3.4028235e38], default: 0, about: Drop Gaussians whose radii are all at most this}
        tan_x: &tangent {real: [0, 3.4028235e38], default: 0, about: 'As `tan_half_fov` in j3d_splat_args'}
        tan_y: *tangent
      - pair_capacity:
          {range: [0, 2147483647], guess: '2 * views * (gaussians + min(gaussians, 65536))', alike: views * width * height,
           about: Of a Gaussian and a bin of pixels under it}
        strict: {range: [0, 1], default: 0, about: 'An overflow is a fault even if `pairs` tells of it'}
        # A pixel on the edge of a splat may round to either side of it, so no one element is bounded.
        image:
          out: f32
          shape:
            [views if !inria_shapes, 'features ? features : 3 if !channels_last', height, width,
             'features ? features : 3 if channels_last']
          compare: &image {relative_l2: 1e-4}
        alpha_image:
          {out: f32, shape: &plane [views if !inria_shapes, '1 if !channels_last', height, width, 1 if channels_last],
           when: alpha, compare: *image}
        depth_image: {out: f32, shape: *plane, when: depth, compare: *image}
        inverse_depth_image: {out: f32, shape: *plane, when: inverse_depth, compare: *image}
        radii:
          {out: i32, shape: [views if !inria_shapes, gaussians, [2 if convention == gsplat]], optional: true,
           compare: {absolute: 1}, about: 0 if dropped}
        pairs: {out: i64, shape: [2], optional: true, dense: true, compare: none, about: A j3d_splat_pairs}
        state: {out: buffer, trim: true, about: What the backward call reads}
    size: gaussians
    backward: splat_backward

  splat_backward:
    about: The plan needs `backward`. `pair_capacity` may be lowered to the pairs needed.
    arguments:
      - *scene
      - pair_capacity: splat
        state: splat
        inria_gradients: {range: [0, 1], default: 0, about: Reproduce the errors in Inria's gradients}
        grad_image: {from: splat, optional: true}
        grad_alpha_image: {from: splat, optional: true}
        grad_depth_image: {from: splat, optional: true}
        grad_inverse_depth_image: {from: splat, optional: true}
        grad_means: &gradient {from: splat, optional: true, compare: {relative_l2: 1e-3}}
        grad_scales: *gradient
        grad_quats: *gradient
        grad_covariances: {<<: *gradient, when: covariances}
        grad_opacities: *gradient
        grad_sh: *gradient
        grad_sh_rest: {<<: *gradient, when: sh_rest}
        grad_colors: *gradient
        grad_cameras: {<<: *gradient, about: 'Of each entry on its own, so the position does not follow the pose'}
        grad_means2d: &centres
          {out: f32, shape: [views, gaussians, 2], optional: true, compare: {relative_l2: 1e-3}, about: Of the centres on the screen}
        grad_abs_means2d: {<<: *centres, when: absolute_gradient, about: 'The same, summing each pixel''s absolute value'}
        grad_padded_means2d:
          {<<: *centres, shape: [gaussians, 3], when: inria_shapes && !grad_means2d, dense: true,
           about: 'In place of `grad_means2d`, with a third column of zeros'}
    size: gaussians

  splat_harmonics_gradient:
    about: >-
      Where one camera sees the Gaussians, the gradient of all their harmonics follows from the constant one's. This reads
      neither them nor the state, so those may be freed first. The plan needs `backward`.
    arguments:
      gaussians: splat
      coefficients: {range: [1, 65536], about: Those above `sh_degree` get zero}
      means: {in: f32, shape: [gaussians, 3]}
      cameras: {in: f32, shape: [1, 20]}
      grad_constant: {in: f32, shape: [gaussians, [1, 3]], about: '`grad_sh` of a `splat_backward` with `sh_rest`'}
      grad_sh: {out: f32, shape: [gaussians, [coefficients, 3]], compare: {relative_l2: 1e-6}}
    size: gaussians

  splat_describe:
    about: The Gaussians as each camera sees them, as in gsplat's `meta`. Dropped ones get zeros.
    arguments:
      - *scene
      - radii: {from: splat, optional: false}
        means2d: &seen {out: f32, shape: [views, gaussians, 2], optional: true, compare: {relative_l2: 1e-5}}
        depths: {<<: *seen, shape: [views, gaussians, []]}
        conics: {<<: *seen, shape: [views, gaussians, 3]}
        drawn_opacities: {<<: *seen, shape: [views, gaussians, []], about: After antialiasing}
        major_radii:
          {out: i32, shape: [views, gaussians, []], optional: true, compare: {absolute: 1},
           about: 'Three deviations along the major axis, as in gsplat 1.4'}
        tile_size: {range: [1, 32768], default: 16}
        tiles: {out: i32, shape: [views, gaussians, []], optional: true, about: 'Those under `radii`, or under `major_radii` if given'}
    size: gaussians

  splat_visible:
    about: Which means are between the near and the far plane.
    arguments:
      gaussians: splat
      views: splat
      means: {in: f32, shape: [gaussians, 3], counted: true}
      cameras: splat
      near_plane: splat
      far_plane: splat
      visible: {out: u8, shape: [views, gaussians], dense: true}
    size: gaussians

  splat_camera:
    about: Packs a camera from the matrices that Inria's rasterizer takes. They multiply columns unless transposed.
    arguments:
      gaussians: {range: [0, 2147483647], default: 0, about: Only so that the call can share the plan of `splat`}
      width: {range: [1, 2147483647]}
      height: {range: [1, 2147483647]}
      view: {in: f32, shape: [4, 4], about: World to camera}
      projection: {in: f32, shape: [4, 4], about: World to clip space}
      position: {in: f32, shape: [3]}
      view_is_transposed: {range: [0, 1], default: 0}
      projection_is_transposed: {range: [0, 1], default: 0}
      tan_half_fov: {real: [-inf, inf], length: 2, about: Only checked}
      strict: {range: [0, 1], default: 0, about: 'Matrices of no pinhole make the camera NaN, which `splat` reports'}
      camera: {out: f32, shape: [1, 20], compare: {absolute: 1e-3}}
      misfit: {out: i32, shape: [], optional: true, about: A j3d_splat_misfit}
    size: gaussians

  splat_pinholes:
    about: Packs cameras from the matrices that gsplat takes. One with a skew or another last row gets NaN.
    arguments:
      gaussians: splat_camera
      views: splat
      viewmats: {in: f32, shape: [views, [4, 4]], dense: true, about: World to camera}
      intrinsics: {in: f32, shape: [views, [3, 3]], dense: true}
      cameras: {out: f32, shape: [views, 20], dense: true, compare: {absolute: 1e-3}}
    size: gaussians

manifest:
  - {sh_degree: [0, 1, 2, 3], backward: [0, 1], size: 1000000}
  - {sh_degree: 4, backward: 1, size: 1000000}
  - {sh_degree: 3, fast: 1, size: 1000000}
  - {convention: gsplat, sh_degree: 3, backward: 1, absolute_gradient: 1, size: 1000000}
  - {convention: gsplat, features: [3, 32], alpha: 1, backward: 1, size: 1000000}
  - {convention: gsplat, camera_model: fisheye, features: 3, alpha: 1, backward: 1, size: 1000000}

cases:
  common:
    {gaussians: size, views: 1, coefficients: (sh_degree + 1) * (sh_degree + 1), grad_image: true, grad_means: true,
     grad_scales: true, grad_opacities: true, grad_sh: true, grad_colors: true, grad_abs_means2d: true}
  tune: {}
  test:
    backward:
      {sh_degree: 3, backward: 1, size: 4000, grad_quats: true, grad_cameras: true, grad_means2d: true,
       grad_alpha_image: true, grad_depth_image: true, grad_inverse_depth_image: true}
    forward: {sh_degree: 2, size: 4000}
    gsplat:
      {convention: gsplat, features: 5, alpha: 1, depth: 1, backward: 1, absolute_gradient: 1, size: 1000, channels_last: 1,
       antialiasing: 1, background: true, grad_alpha_image: true, grad_depth_image: true, radii: true,
       run: [splat, splat_backward, splat_describe], means2d: true, depths: true, conics: true, drawn_opacities: true,
       tiles: true}
    batch:
      {convention: gsplat, features: 5, alpha: 1, depth: 1, backward: 1, absolute_gradient: 1, size: 300, scenes: 2, views: 4,
       grad_cameras: true, radii: true, run: [splat, splat_backward, splat_describe], means2d: true}
    camera: {sh_degree: 2, size: 4000, run: [splat_camera, splat_visible], misfit: true}
    inria_shapes: {sh_degree: 3, backward: 1, size: 4000, inria_shapes: 1, radii: true, grad_padded_means2d: true, tan_x: 0.6}
    pinholes: {sh_degree: 2, size: 4000, run: [splat_pinholes], views: 40}
    harmonics: {sh_degree: 3, backward: 1, size: 4000, run: [splat_harmonics_gradient], coefficients: 25}
  bench:
    step: {sh_degree: 3, backward: 1, size: 1000000}
    fisheye: {convention: gsplat, camera_model: fisheye, sh_degree: 3, backward: 1, size: 1000000}

variants:
  patches:
    template: splat/blend
    space:
      BIN_WIDTH: [16, 32, 64]
      BIN_HEIGHT: [16, 32]
      PATCH_WIDTH: [8, 16]
      PIXELS: [1, 2, 4]
      BATCH: [16, 32]
      PROJECT_THREADS: [128, 256]
      SORT_KEYS: [2048, 3072, 6144]
      GROUP: [4, 8, 16]
      HOLD: [0, 1]
    # Bins and patches that are about square; one backward strategy unless there is a backward pass.
    worth_trying: >-
      (BIN_WIDTH == BIN_HEIGHT || BIN_WIDTH == 2 * BIN_HEIGHT) && (PATCH_WIDTH == 8 ? PIXELS <= 2 : PIXELS >= 2) &&
      (size <= 524288 ? PROJECT_THREADS == 256 && SORT_KEYS <= 3072 : PROJECT_THREADS == 128 && SORT_KEYS >= 3072) &&
      (GROUP == 8 && !HOLD || backward && (BATCH == 32 || features > 8))

# The first that applies to the problem and the target. There is no shortlist: a trainer makes plans all along, as
# its degree and its count rise, and would stall to tune each.
defaults:
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=1 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features > 8
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=256 SORT_KEYS=2048 GROUP=8 HOLD=0
    when: features <= 8 && size <= 262144
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=256 SORT_KEYS=3072 GROUP=8 HOLD=0
    when: features <= 8 && size <= 524288
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features <= 8 && size <= 4194304
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features <= 8

  # For 64 KiB of shared memory.
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=3072 GROUP=8 HOLD=0
    when: features <= 8
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=1 BATCH=16 PROJECT_THREADS=128 SORT_KEYS=3072 GROUP=8 HOLD=0
