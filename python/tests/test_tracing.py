"""Every operator under torch's tracers and in CUDA graphs. torch.fx records the sparse layers as leaves."""

import copy
import functools
import io

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import jit3d
import jit3d.spconv.pytorch as spconv
from entry_points import (
    bev_operators,
    box_operators,
    neighbour_operators,
    point_operators,
    rasterizers,
    segment_operators,
    sparse_operators,
)
from jit3d import fitting, fps, ops, points
from jit3d._declaration import declarations
from jit3d._handle import Handle
from jit3d.bev import BevMap
from jit3d.diff_gaussian_rasterization import GaussianRasterizer
from jit3d.gsplat import rasterization
from spconv_support import assert_agree, gradients, random_tensor, small_unet
from splat_scenes import HEIGHT, WIDTH, random_scene
from test_inria import arguments_for, settings_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning"),
]

FAMILIES = [
    sparse_operators,
    bev_operators,
    rasterizers,
    point_operators,
    segment_operators,
    box_operators,
    neighbour_operators,
]


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *values):
        return self.function(*values)


def compiled(module, example, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(module, backend=backend, fullgraph=True, **options)


def exported(module, example, **options):
    return torch.export.export(module, example, **options).module()


def jit_traced(module, example):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no torch.jit.trace")
    torch.jit.save(torch.jit.trace(module, example), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


TRACERS = pytest.mark.parametrize("tracer", [compiled, exported, jit_traced])


def entries(family, device):
    """Torch itself refuses to trace a functional call, and what is drawn at random cannot be compared."""
    chosen = {name: entry for name, entry in family(device).items() if name not in ("weight", "bias")}
    if "torch_cluster" in chosen:
        chosen["torch_cluster"] = lambda value: fps.fps(value, random_start=False), chosen["torch_cluster"][1]
    return chosen


def assert_same(name, traced, function, value):
    is_differentiable = name != "Conch backward"
    leaf = value.detach().requires_grad_(is_differentiable)
    actual, expected = traced(leaf), function(leaf)
    torch.testing.assert_close(actual, expected, msg=lambda text: f"{name}: {text}")
    if expected.requires_grad:
        upstream = torch.rand_like(expected)
        slopes = [torch.autograd.grad(each, leaf, upstream)[0] for each in (actual, expected)]
        torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-3, msg=lambda text: f"the gradient of {name}: {text}")


@TRACERS
@pytest.mark.parametrize("family", FAMILIES)
def test_a_trace_computes_the_same_of_other_values(device, family, tracer):
    for name, (function, value) in entries(family, device).items():
        other = value if name in ("Inria viewmatrix", "Inria projmatrix", "gsplat viewmats") else value * 0.9
        other = other.flip(-2) if family is point_operators else other
        example = value.detach().clone().requires_grad_(name == "Inria projmatrix")  # or else the lens is fixed
        assert_same(name, tracer(Wrapper(function), (example,)), function, other)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "jit3d":
            self.calls.setdefault(operator, args)
        return operator(*args, **kwargs or {})


def run_training_operators(device):
    def random(*shape):
        return torch.rand(shape, device=device) * 0.8 + 0.1

    def ones(*shape, dtype=torch.int32):
        return torch.ones(shape, dtype=dtype, device=device)

    fitting.image_loss(random(1, 2, 12, 13).requires_grad_(), random(1, 2, 12, 13)).backward()
    ops.adam(parameters=[random(5)], gradients=[random(5)], exp_avg=[random(5)], exp_avg_sq=[random(5)], rate=0.1)
    terms = {name: random(5, 3, 3) for name in ("parameters", "exp_avg", "exp_avg_sq")}
    ops.adam_harmonics(degree=1, means=random(5, 3), position=random(3), grad_constant=random(5, 3), **terms)
    seen = {"means": random(5, 3), "cameras": random(1, 20), "grad_constant": random(5, 1, 3)}
    ops.splat_harmonics_gradient(sh_degree=1, backward=True, coefficients=4, **seen)
    fitting.covariances(random(5, 4).requires_grad_(), random(5, 3)).sum().backward()
    fitting.harmonics(1, random(5, 3), random(5, 4, 3).requires_grad_()).sum().backward()
    fitting.relocation(random(5), random(5, 3), ones(5))
    fitting.add_noise(random(5, 3), random(5, 3), random(5, 4), random(5), 3.0)
    fitting.first_log_scales(random(5, 3), 0.1)
    stored = {"log_scales": random(5, 3), "logit_opacities": random(5)}
    sum(each.sum() for each in ops.activate(**stored | {"log_scales": random(5, 3).requires_grad_()})).backward()
    ops.densify_tally(width=8, height=8, radii=ones(5), screen_gradients=random(5, 2), statistics=random(5, 2))
    ops.densify_choose(capacity=10, split_log_scale=0.5, statistics=random(5, 2), **stored)
    ops.densify_gather(origins=ones(5, 2), values=random(5, 3))
    ops.densify_split(origins=2 * ones(5, 2), quats=random(5, 4), means=random(5, 3), log_scales=random(5, 3))
    ops.begin_step(pixels=4, step=ones(), schedule=random(2, 3), starts=ones(2, dtype=torch.int64), photos=ones(9))
    pairs = ones(2, dtype=torch.int64)
    ops.record_step(loss=random(), pairs=pairs, step=ones(), losses=random(2), most_pairs=pairs[0] + 1, skipped=ones())


def test_every_operator_passes_opcheck(device, deterministic):
    x, scene = random_tensor(device), random_scene(device, count=8)
    render_in_graph = exported(Wrapper(rasterizers(device)["gsplat meta"][0]), (scene["means"].detach(),))
    with Recorder() as recorder:
        for function, value in (entry for family in FAMILIES for entry in family(device).values()):
            if (result := function(value.detach().requires_grad_())).requires_grad and value.dim() != 5:
                result.sum().backward()
        spconv.SparseConvTensor.from_dense(x.dense(channels_first=False)).features.sum().backward()
        bev_operators(device)["BEVDet"][0](torch.rand(1, 1, 1, 2, 2, device=device).requires_grad_()).sum().backward()
        GaussianRasterizer(settings_for(scene)).markVisible(scene["means"])
        render_in_graph(scene["means"].detach().requires_grad_())
        built = ops.submanifold_map(coords=x.indices, batch=2, shape=x.spatial_shape, backward=True)
        for prepare in ops.conv_prepare, ops.conv_backward_prepare:
            prepare(map=built, outputs=len(x.indices), dtype="f32", in_channels=8)
        for prepare in ops.conv_grouped_prepare, ops.conv_grouped_backward_prepare:
            prepare(map=built, outputs=len(x.indices), dtype="f32", in_channels=8, groups=2)
        spconv.SubMConv3d(8, 8, 3, groups=2).to(device)(x).features.sum().backward()
        ops.pool_prepare(map=built, dtype="f32", channels=8)
        rows, counts = x.features.detach(), x.indices[:3, :2].contiguous()
        ops.rowwise(input=rows, normalise="layer")
        ops.batch_norm(input=x.features, residual=rows, activation="leaky_relu", slope=0.5).output.sum().backward()
        ops.batch_norm_tracked(input=rows, running_mean=rows[0].clone(), running_variance=rows[1].abs())
        ops.take(input=rows, row_indices=counts[:, :1], group=2, out_dtype="f16")
        ops.permute(input=rows, shape=(2, 4), axes=(1, 0))
        ops.fit_rows(input=rows, capacity=100)
        points.voxel_cells(rows, (1, 1, 1), (0, 0, 0, 2, 2, 2))
        ops.row_samples(ends=counts[:, 0].cumsum(0), rows=5)
        ops.row_map(rows=5, count=counts[0, 0] * 0 + 3, kernel=1)
        ops.tally_rows(counts=counts, record=counts.new_zeros(3, 3))
        run_training_operators(device)
    assert {operator._opname for operator in recorder.calls} == set(declarations())
    for operator, arguments in recorder.calls.items():
        declaration = declarations()[operator._opname]
        names = [argument.name for argument in operator._schema.arguments]
        leaves = tree_map_only(torch.Tensor, torch.Tensor.detach, list(arguments))
        for name, leaf in zip(names, leaves, strict=False):
            if name in declaration.gradients and leaf is not None:
                leaf.requires_grad_()
        torch.library.opcheck(operator, tuple(leaves))


class Backbone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        down = spconv.SparseConv3d(8, 8, 3, 2, (1, 1, 2)), torch.nn.BatchNorm1d(8), torch.nn.ReLU()
        self.body = spconv.SparseSequential(
            small_unet(), *down, spconv.SubMConv3d(8, 8, 1), spconv.SparseMaxPool3d(2, 2)
        )

    def forward(self, features, indices):
        x = self.body(spconv.SparseConvTensor(features, indices, [7, 8, 9], 2))
        return x.features, x.indices, x.dense()


@pytest.mark.parametrize("is_training", [False, True])
@TRACERS
def test_one_trace_of_a_network_serves_any_row_count(device, tracer, is_training, monkeypatch):
    torch.manual_seed(0)
    network, x, rows = Backbone().to(device).train(is_training), random_tensor(device), torch.export.Dim("rows", min=2)
    options = {compiled: {"dynamic": True}, exported: {"dynamic_shapes": [{0: rows}] * 2}, jit_traced: {}}[tracer]
    traced = tracer(network, (x.features, x.indices), **options)
    traced(x.features, x.indices)
    builds, keep = [], Handle.keep
    monkeypatch.setattr(Handle, "keep", lambda *arguments: builds.append(arguments[0].maker) or keep(*arguments))

    def outcome(module, x):
        builds.clear()
        results = module(x.features, x.indices)
        return *results, *gradients(results[2], [x.features]), builds.copy()

    for x in random_tensor(device, rows=70), random_tensor(device, rows=11):
        with torch.compiler.set_stance("fail_on_recompile"):
            *actual, actual_builds = outcome(traced, x)
        *expected, expected_builds = outcome(network, x)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
        assert actual_builds == expected_builds


def test_inductor_compiles_a_network(device):
    network, x = Backbone().to(device), random_tensor(device)
    assert_same(
        "the network",
        compiled(lambda f: network(f, x.indices)[2], None, "inductor"),
        lambda f: network(f, x.indices)[2],
        x.features,
    )


@TRACERS
def test_sampling_follows_the_sizes_that_it_is_given(device, tracer):
    def sample(points, batch, ends):
        rows = points.flatten(0, 1)
        return (
            fps.furthest_point_sample(points, points.shape[1] // 4),
            fps.fps(rows, batch, 0.3, random_start=False),
            fps.farthest_point_sampling(rows, ends, ends // 3),
            fps.stack_farthest_point_sample(rows, torch.cat([ends[:1], ends.diff()]), 3),
            fps.sample_farthest_points(points, ends * 0 + 9, ends % 4)[1],
        )

    def inputs(clouds, size):
        numbers = torch.arange(clouds, device=device)
        return torch.rand(clouds, size, 3, device=device), numbers.repeat_interleave(size), (numbers + 1) * size

    free = torch.export.Dim.AUTO
    options = {"dynamic_shapes": [({0: free, 1: free}, {0: free}, {0: free})]} if tracer is exported else {}
    traced, other = tracer(Wrapper(sample), inputs(3, 21), **options), inputs(5, 33)
    torch.testing.assert_close(traced(*other), sample(*other), rtol=0, atol=0)
    with pytest.raises((ValueError, RuntimeError), match="`offsets`"):
        traced(other[0], other[1].flip(0).clamp(min=1).roll(1), other[2])
        jit3d.check()


@pytest.mark.parametrize("tracer", [compiled, exported])
def test_a_trace_notices_indices_that_it_changes_in_place(device, tracer):
    layer, x = spconv.SubMConv3d(8, 8, 3, indice_key="key").to(device).requires_grad_(False), random_tensor(device)

    def mirrored(features):
        y = layer(spconv.SparseConvTensor(features, x.indices.clone(), x.spatial_shape, 2))
        y.indices[:, 1] = 6 - y.indices[:, 1]
        return layer(y).features

    features = x.features.detach()
    assert_agree(tracer(Wrapper(mirrored), (features,))(features), mirrored(features))
    with pytest.raises(RuntimeError, match="inplace operation"):
        tracer(Wrapper(mirrored), (x.features,))(x.features).sum().backward()


def test_a_graph_tells_apart_the_maps_that_it_is_given(device):
    near, far = (spconv.SubMConv3d(8, 8, 3, dilation=step, indice_key=step).to(device) for step in (1, 2))
    x = far(near(random_tensor(device)))

    def both(features):
        return far(near(x.replace_feature(features))).features

    assert_same("two maps of one tensor", compiled(both, None), both, x.features)


@TRACERS
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_buffer_is_read_as_it_was_laid_out(device, tracer, is_kept, deterministic):
    cells, pixels = torch.eye(4, device=device)[[0, 3, 0, 1]].int(), torch.rand(1, 2, 2, 8, device=device)
    kept, depth = BevMap.from_coords(cells, (2, 1, 2, 2)), torch.rand(1, 1, 2, 2, device=device)

    def lift(depth):
        return (kept if is_kept else BevMap.from_coords(cells, (2, 1, 2, 2))).pool(pixels, depth)

    expected = lift(depth.requires_grad_())
    traced = tracer(Wrapper(lift), (depth,))
    actual = traced(depth)
    torch.use_deterministic_algorithms(False)
    assert_agree(*gradients(actual, [depth]), *gradients(expected, [depth]))
    assert_agree(traced(depth), expected)


def test_a_compiled_rasterizer_takes_other_scenes_and_lenses(device):
    draw = compiled(lambda settings, arguments: GaussianRasterizer(settings)(**arguments)[0], None, dynamic=True)
    for count, width in (8, WIDTH), (11, WIDTH + 5):
        scene = random_scene(device, count=count)
        settings, arguments = settings_for(scene, (width, HEIGHT)), arguments_for(scene)
        assert_agree(draw(settings, arguments), GaussianRasterizer(settings)(**arguments)[0])


def test_a_fixed_size_needs_no_break_and_any_other_gets_one(device):
    for (function, value), count in (point_operators(device)["mmcv"], 1), (sparse_operators(device)["max pool"], 2):
        torch.compiler.reset()
        graphs = []
        model = torch.compile(
            lambda x, f=function: f(x * 2) + 1, backend=lambda graph, _, g=graphs: g.append(graph) or graph
        )
        assert torch.equal(model(value), function(value * 2) + 1) and len(graphs) == count


def test_a_compiled_graph_leaves_out_what_it_cannot_differentiate(device):
    scene = random_scene(device, count=8)

    def render(**options):
        return rasterization(**scene, width=WIDTH, height=HEIGHT, sh_degree=1, **options)

    assert render()[2].keys() - compiled(render, None)()[2].keys() == {"conics"}
    with pytest.raises(Exception, match="absgrad"):
        compiled(render, None)(absgrad=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_torch_func_is_refused(device, family):
    for function, value in entries(family, device).values():
        for transformed in lambda f, x: torch.func.vmap(f)(x[None]), lambda f, x: torch.func.functionalize(f)(x):
            with pytest.raises(NotImplementedError, match="tracing"):
                transformed(function, value)


def test_fake_tensors_give_shapes_and_proxies_are_refused(device):
    function, value = point_operators(device)["mmcv"]
    assert function(FakeTensorMode().from_tensor(value)).shape == function(value).shape
    with pytest.raises(NotImplementedError, match="tracing"):
        torch.fx.symbolic_trace(lambda value: function(value))


def test_the_backward_pass_of_an_eager_call_can_be_traced(device):
    function, value = sparse_operators(device)["convolution"]
    result = function(value.requires_grad_())

    def pull_back(upstream):
        return torch.autograd.grad(result, value, upstream, retain_graph=True)[0]

    upstream = torch.rand_like(result)
    assert_agree(make_fx(pull_back)(torch.ones_like(result))(upstream), pull_back(upstream))


def test_a_second_derivative_of_a_trace_raises(device):
    function, value = sparse_operators(device)["convolution"]
    traced = exported(Wrapper(function), (value.requires_grad_(),))
    (slope,) = torch.autograd.grad(traced(value).square().sum(), value, create_graph=True)
    with pytest.raises(NotImplementedError, match="differentiate twice"):
        slope.sum().backward()


def test_modes_that_compute_real_values_are_allowed(device):
    for name, (function, value) in entries(sparse_operators, device).items():
        with FlopCounterMode(display=False), device:
            watched = function(value)
        assert torch.equal(watched, function(value)), name


def test_selective_checkpointing_is_no_trace(device):
    scene, saved = random_scene(device, count=8), [torch.ops.jit3d.conv.default, torch.ops.jit3d.strided_map.default]
    network, x = small_unet().to(device), random_tensor(device)

    def selectively(function):
        return checkpoint(function, use_reentrant=False, context_fn=lambda: create_selective_checkpoint_contexts(saved))

    def screen_gradients(run):
        image, _, meta = run(lambda: rasterization(**scene, width=WIDTH, height=HEIGHT, sh_degree=1, absgrad=True))
        meta["means2d"].retain_grad()
        image.sum().backward()
        return {"signed": meta["means2d"].grad, "absolute": meta["means2d"].absgrad}

    assert_agree(screen_gradients(selectively), screen_gradients(lambda function: function()))
    assert_agree(
        *(gradients(y, [x.features])[0] for y in (selectively(lambda: network(x).features), network(x).features))
    )
    with FlopCounterMode(display=False), pytest.raises(ValueError, match="changed in place"):
        coarse = network[2](x)
        coarse.indices.copy_(coarse.indices.flip(0))
        network[3](coarse)


def test_selective_checkpointing_gets_back_the_map_that_it_saved(device):
    cells, features = torch.eye(4, device=device).int(), torch.rand(4, 8, device=device, requires_grad=True)
    unused = BevMap.from_coords(cells, (2, 2, 2, 2))

    def both():
        return unused.pool(features) + BevMap.from_coords(cells.flip(0), (2, 2, 2, 2)).pool(features * 2)

    contexts = functools.partial(create_selective_checkpoint_contexts, [torch.ops.jit3d.bev_map.default])
    actual = gradients(checkpoint(both, use_reentrant=False, context_fn=contexts), [features])
    assert_agree(*actual, *gradients(both(), [features]))


def captured(function, value):
    """A graph of both passes, which reads `value`."""

    def step():
        result = function(leaf := value.detach().requires_grad_())
        return [result.detach(), *(torch.autograd.grad(result.square().sum(), leaf) if result.requires_grad else ())]

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = step()
    return graph, results, step


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_cuda_graph_computes_the_same_or_says_why_not(device, family):
    refused = (
        "max pool",
        "sum",
        "from_dense",
        "voxelizer",
        "OpenPCDet",
        "Pointcept",
        "gsplat",
        "by key",
        "uncounted",
        "NMS",
    )
    chosen = entries(family, device)
    chosen.pop("Conch backward", None)
    if family is rasterizers:
        scene = random_scene(device, count=8)
        options = {"width": WIDTH, "height": HEIGHT, "sh_degree": 1, "packed": False}
        chosen["unpacked"] = lambda value: rasterization(**scene | {"means": value}, **options)[0], scene["means"]
    if family is point_operators:
        counts = torch.tensor([12, 8], device=device)
        chosen["stacked"] = lambda value: fps.stack_farthest_point_sample(value, counts, 4), chosen["OpenPCDet"][1]
    for name, (function, value) in chosen.items():
        value = value.detach().clone()
        if name.startswith(refused):
            with pytest.raises((ValueError, RuntimeError), match=r"cannot (be )?capture"):
                captured(function, value)
            continue
        graph, results, step = captured(function, value)
        value.mul_(1 if name.endswith("matrix") else 0.9)
        graph.replay()
        torch.testing.assert_close(results, step(), rtol=1e-3, atol=1e-3, msg=lambda text, name=name: f"{name}: {text}")


@pytest.mark.gpu
def test_a_replay_that_overflows_gives_nan_and_raises(device):
    scene = random_scene(device, count=50)
    settings, arguments = (
        settings_for(scene)._replace(image_width=40 * WIDTH, image_height=40 * HEIGHT),
        arguments_for(scene),
    )
    scales = arguments["scales"].detach() * 1e-3
    graph, (image, _), _ = captured(
        lambda value: GaussianRasterizer(settings)(**arguments | {"scales": value})[0], scales
    )
    scales.mul_(1e4)
    graph.replay()
    assert image.isnan().all()
    with pytest.raises(ValueError, match="pair_capacity"):
        jit3d.check()


class SparseNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = spconv.SparseSequential(small_unet()[0], spconv.SparseReLU(), *list(small_unet())[2:])

    def forward(self, features, indices, batch_size):
        x = spconv.SparseConvTensor(features, indices, [7, 8, 9], batch_size=batch_size)
        y = self.body(x) + x.replace_feature(features.tanh())
        again = spconv.SparseConvTensor.from_dense(y.dense(channels_first=False))
        return spconv.functional.sparse_add(again, x).dense()


class SparseTracer(torch.fx.Tracer):
    def is_leaf_module(self, module, name):
        return spconv.modules.is_spconv_module(module) and not isinstance(module, spconv.SparseSequential)


def test_fx_records_sparse_layers_as_leaves(device):
    torch.manual_seed(0)
    network = SparseNetwork().to(device)
    traced = torch.fx.GraphModule(network, SparseTracer().trace(network))
    traced_again = torch.fx.GraphModule(traced, SparseTracer().trace(copy.deepcopy(traced)))
    for graph, x in (traced, random_tensor(device)), (traced_again, random_tensor(device, rows=70, batch=3)):
        actual, expected = (module(x.features, x.indices, x.batch_size) for module in (graph, network))
        assert_agree(actual, expected)
        assert_agree(*gradients(actual, [x.features]), *gradients(expected, [x.features]))
    with pytest.raises(TypeError, match="`indices`"):
        traced(x.features, x.indices.long(), 3)
    with pytest.raises(NotImplementedError, match="is_leaf_module"):
        torch.fx.symbolic_trace(network)
