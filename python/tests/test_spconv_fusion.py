"""Fused normalisation, beside the same modules with a hook that keeps them apart."""

import copy
import pickle
import random
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import jit3d
import jit3d.spconv.pytorch as spconv
from jit3d import ops
from jit3d.spconv.pytorch import _norm
from spconv_support import assert_agree, gradients, outcome, random_tensor


def norm(channels=8, **options):
    layer = nn.BatchNorm1d(channels, **options)
    for name, value in layer.state_dict().items():
        if value.is_floating_point():
            value.uniform_(*((-0.5, 0.5) if name in ("bias", "running_mean") else (0.5, 1.5)))
    return layer


def convolution(kernel=3):
    return spconv.SubMConv3d(8, 8, kernel, indice_key=f"k{kernel}", bias=False)


def replace(tensor, features):
    return tensor.replace_feature(features) if "replace_feature" in tensor.__dir__() else None


class Block(spconv.SparseModule):
    def __init__(self, shortcut=None):
        super().__init__()
        self.conv1, self.bn1, self.conv2, self.bn2 = convolution(), norm(), convolution(), norm()
        self.relu, self.shortcut = nn.ReLU(inplace=True), shortcut

    @property
    def norm1(self):
        return self.bn1

    def forward(self, x):
        identity = x.features
        if x.features.dim() != 2:
            raise ValueError(x.features.dim())
        out = self.conv1(x)
        out = replace(out, self.norm1(out.features))
        out = self.conv2(replace(out, self.relu(out.features)))
        out = replace(out, self.bn2(out.features))
        if self.shortcut is not None:
            identity = self.shortcut(x).features
        out = replace(out, identity + out.features)
        return replace(out, self.relu(out.features))


as_written = Block.forward


def unfused(network):
    apart = copy.deepcopy(network)
    for module in apart.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.register_forward_hook(lambda *_: None)
    return apart


def nodes_of(tensor):
    nodes, stack = set(), [tensor.grad_fn]
    while stack:
        if (node := stack.pop()) is not None and node not in nodes:
            nodes.add(node)
            stack += [earlier for earlier, _ in node.next_functions]
    return [node.name() for node in nodes]


def fused_layers(network, x):
    return nodes_of(copy.deepcopy(network)(x).features).count("_NormalisedBackward")


def assert_same_as_unfused(network, x, fused, tolerance=2e-5):
    apart = unfused(network)
    assert (fused_layers(network, x), fused_layers(apart, x)) == (fused, 0)
    for _ in range(2):
        assert_agree(outcome(network, x), outcome(apart, x), tolerance)
    assert_agree(network.state_dict(), apart.state_dict(), tolerance)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("is_training", [True, False])
def test_a_sequence_fuses_by_itself(device, is_training):
    layers = norm(), nn.ReLU(), norm(affine=False, momentum=0.5), nn.LeakyReLU(0.2), spconv.SparseBatchNorm(8, eps=0.1)
    network = spconv.SparseSequential(convolution(), *layers).to(device).train(is_training)
    assert_same_as_unfused(network, random_tensor(device), fused=3)
    assert not any("elu" in name for name in nodes_of(network(random_tensor(device)).features))


def test_float32_parameters_serve_narrow_features(device):
    network = spconv.SparseSequential(norm(), nn.ReLU()).to(device)
    assert_same_as_unfused(network, random_tensor(device, dtype=torch.float16), fused=1, tolerance=1e-3)
    assert network[0].running_var.dtype is torch.float32


@pytest.mark.parametrize(("dtype", "fused"), [(torch.float16, 2), (torch.float32, 1)])
def test_autocast_promotes_a_residual_as_before(device, dtype, fused):
    block, x = jit3d.fuse(Block().to(device)), random_tensor(device, dtype=dtype)
    apart = unfused(block)
    with torch.autocast(x.features.device.type, torch.float16):
        assert fused_layers(block, x) == fused
        ours, theirs = block(x).features, apart(x).features
    assert ours.dtype is theirs.dtype
    assert_agree(ours, theirs, 2e-3)
    assert_agree(block.state_dict(), apart.state_dict(), 1e-3)


def test_the_bias_may_change_before_the_backward_pass(device):
    network, x = spconv.SparseSequential(norm(), nn.ReLU()).to(device), random_tensor(device)
    results = []
    for each in network, unfused(network):
        loss = each(x).features.square().sum()
        with torch.no_grad():
            each[0].bias += 1
        results.append(dict(enumerate(torch.autograd.grad(loss, [x.features, *each.parameters()]))))
    assert_agree(*results, 2e-5)


@pytest.mark.slow
def test_distributed_data_parallel_sees_every_gradient(device, tmp_path):
    block, x = jit3d.fuse(Block().to(device)), random_tensor(device)
    apart = unfused(block)
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        for each in block, apart:
            shared = nn.parallel.DistributedDataParallel(each)
            for _ in range(2):  # the second step fails if a gradient of the first never came
                shared(x).features.square().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert fused_layers(block, x) == 2
    assert_agree(*({name: value.grad for name, value in each.named_parameters()} for each in (block, apart)), 2e-5)
    assert_agree(block.state_dict(), apart.state_dict(), 2e-5)


def test_statistics_survive_a_far_mean_and_an_outlying_first_row(device):
    x = random_tensor(device, shape=(20, 20, 20), rows=5000)
    features = x.features.detach() + 1e4
    features[0, :4] = 0
    layer = nn.BatchNorm1d(8, momentum=1).to(device)
    spconv.SparseSequential(layer)(x.replace_feature(features))
    torch.testing.assert_close(layer.running_var.double(), features.double().var(0), rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "momentum", None),
        lambda layer: setattr(layer, "forward", lambda x: x + layer.weight * layer.bias),
        lambda layer: layer.register_full_backward_hook(lambda *_: None),
        lambda layer: nn.utils.parametrize.register_parametrization(layer, "weight", nn.Softplus()),
    ],
)
def test_an_unusual_layer_runs_as_written(device, change):
    change(layer := norm().to(device))
    output = spconv.SparseSequential(layer, nn.ReLU())(random_tensor(device))
    assert "_NormalisedBackward" not in nodes_of(output.features)


def test_a_hook_sees_what_an_activation_gets(device):
    network, seen = spconv.SparseSequential(norm(), nn.ReLU()).to(device), []
    network[1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].min().item()))
    assert network(random_tensor(device)).features.min() == 0 > seen[0]


def test_torch_words_the_errors(device):
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        spconv.SparseSequential(norm().to(device))(random_tensor(device, rows=1))
    with pytest.raises(RuntimeError, match="should contain 8 elements"):
        spconv.SparseSequential(norm(5).to(device))(random_tensor(device))


def test_a_result_with_no_activation_may_be_changed_in_place(device):
    x = random_tensor(device)
    spconv.SparseSequential(norm().to(device))(x).features.add_(1).square().sum().backward()
    assert x.features.grad.abs().max() > 0


@pytest.mark.parametrize("is_training", [True, False])
def test_second_derivatives_are_those_of_torch(device, is_training):
    network, x = spconv.SparseSequential(norm(), nn.LeakyReLU(0.3)).to(device).train(is_training), random_tensor(device)

    def penalty_gradients(network):
        leaves = [x.features, *network.parameters()]
        (slope,) = torch.autograd.grad(network(x).features.sin().sum(), x.features, create_graph=True)
        return dict(enumerate(torch.autograd.grad(slope.square().sum(), leaves)))

    assert_agree(penalty_gradients(network), penalty_gradients(unfused(network)), 2e-5)


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_checkpointing_tracks_as_often_as_before(device, is_reentrant):
    network, x = jit3d.fuse(Block().to(device)), random_tensor(device)

    def step(network):
        run = lambda features: network(x.replace_feature(features)).features  # noqa: E731
        checkpoint(run, x.features, use_reentrant=is_reentrant).square().sum().backward()
        return network.state_dict() | {name + ".grad": each.grad for name, each in network.named_parameters()}

    apart = unfused(network)
    assert_agree(step(network), step(apart), 2e-5)


@pytest.mark.parametrize("is_projected", [False, True])
def test_one_call_fuses_a_block_that_is_written_by_hand(device, is_projected):
    shortcut = spconv.SparseSequential(convolution(1), norm()) if is_projected else None
    block, x = Block(shortcut).to(device), random_tensor(device)
    keys = list(block.state_dict())
    assert fused_layers(block, x) == is_projected
    assert jit3d.fuse(block) is block
    assert list(block.state_dict()) == keys
    assert_same_as_unfused(block, x, fused=2 + is_projected)
    assert not {"ReluBackward0", "AddBackward0"} & set(nodes_of(pickle.loads(pickle.dumps(block))(x).features))


def test_later_layers_get_gradients_after_an_earlier_one_has_changed(device):
    """As with two optimisers, or with losses that are balanced by their gradients in one layer."""
    block, x = jit3d.fuse(Block().to(device)), random_tensor(device)
    output, later = block(x).features, [block.conv2.weight]
    expected = gradients(block(x).features, later)
    block.conv1.weight.detach().mul_(2)
    assert torch.equal(*gradients(output, later), *expected)


def test_a_block_that_changes_runs_as_written(device):
    block, x = jit3d.fuse(Block().to(device).eval()), random_tensor(device)
    plain = block(x).features
    block.shortcut = spconv.SparseSequential(nn.Tanh())
    assert fused_layers(block, x) == 0
    assert not torch.allclose(block(x).features, plain)
    assert fused_layers(jit3d.fuse(block), x) == 2


def test_hooks_in_a_block_run_in_the_order_written(device):
    block, order = jit3d.fuse(Block(spconv.SparseSequential(norm())).to(device)), []
    for layer in block.bn2, block.shortcut:
        layer.register_forward_hook(lambda layer, *_: order.append(layer))
    block(random_tensor(device))
    assert order == [block.bn2, block.shortcut]


@pytest.mark.parametrize(
    ("change", "fused"),
    [(lambda block: block.bn2.eval().requires_grad_(False), 2), (nn.SyncBatchNorm.convert_sync_batchnorm, 0)],
)
def test_a_fused_block_may_be_frozen_or_synchronised(device, change, fused):
    block, x = jit3d.fuse(Block().to(device)), random_tensor(device)
    apart = unfused(block)
    for network in block, apart:
        change(network)
        network(x).features.square().sum().backward()
    assert fused_layers(block, x) == fused
    assert_agree(block.conv1.weight.grad, apart.conv1.weight.grad, 2e-5)
    assert_agree(block.state_dict(), apart.state_dict(), 2e-5)


class Keeping(Block):
    def forward(self, x):
        self.kept = as_written(self, x)
        return self.kept


class Scaling(Block):
    def forward(self, x):
        out = self.conv1(x)
        return replace(out, self.relu(self.bn1(out.features) + 2 * x.features))


class Branching(Block):
    def forward(self, x):
        return x if x.indices.shape[0] < 5 else as_written(self, x)


@pytest.mark.parametrize("kind", [Keeping, Scaling, Branching])
def test_a_block_that_does_more_is_left_alone(device, kind):
    block = kind().to(device)
    state = copy.deepcopy(block.state_dict())
    assert fused_layers(jit3d.fuse(block), random_tensor(device)) == 0
    assert_agree(block.state_dict(), state, 0)


class Asymmetric(Block):
    """As in Cylinder3D: activations before norms, two arguments, a gate and two results."""

    def forward(self, x, skip):
        left, right = self.conv1(x), self.conv2(skip)
        left = replace(left, self.bn1(self.relu(left.features)))
        right = replace(right, self.bn2(right.features) + left.features)
        return replace(right, right.features * x.features), left


def test_a_block_need_not_be_residual(device):
    block, x = jit3d.fuse(Asymmetric().to(device)), random_tensor(device)
    apart = unfused(block)
    ours, theirs = (torch.cat([each.features for each in network(x, x)]) for network in (block, apart))
    assert [nodes_of(each).count("_NormalisedBackward") for each in (ours, theirs)] == [2, 0]
    assert "AddBackward0" not in nodes_of(ours)
    assert_agree(ours, theirs, 2e-5)
    assert_agree(block.state_dict(), apart.state_dict(), 2e-5)


@torch.no_grad()
def assert_does_as_written(x, lines):
    """`lines` give x1, x2 and so on from x0. The shortcut and the ReLU work in place. Tells whether it has a plan."""
    source = "".join(f"    x{number} = {line}\n" for number, line in enumerate(lines, 1))
    exec(f"def forward(self, x0):\n{source}    return x{len(lines)}", names := {"replace": replace})
    block = type("Made", (Block,), {"forward": names["forward"]})(spconv.SparseSequential(nn.Hardtanh(inplace=True)))
    block.sparse_norm = spconv.SparseBatchNorm(8)
    jit3d.fuse(block.to(x.features.device))
    outcomes = []
    for each in unfused(block), block:
        given = x.replace_feature(x.features.clone())
        outcomes.append({"result": each(given).features, "argument": given.features, **each.state_dict()})
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4, msg=source)
    return "_jit3d_plan" in vars(block)


@pytest.mark.parametrize(
    "normalised, between",
    [("x0", "self.shortcut(x0)"), ("x1", "self.shortcut(x1)"), ("x1", "replace(x0, self.relu(self.bn1(x0.features)))")],
)
@pytest.mark.parametrize("last", ["x2.features + x3.features", "self.relu(x2.features)"])
def test_a_norm_runs_before_a_layer_that_changes_its_input_or_statistics(device, normalised, between, last):
    lines = ["self.conv1(x0)", f"replace(x1, self.bn1({normalised}.features))", between, f"replace(x1, {last})"]
    assert assert_does_as_written(random_tensor(device), lines)


def test_random_blocks_do_as_they_are_written(device):
    x, choose = random_tensor(device, rows=20), random.Random(0).choice

    def line(step):
        last, any_one = f"x{step}", f"x{choose(range(step + 1))}"
        source = choose([last, last, any_one])
        on_features = [f"self.{name}({source}.features)" for name in ("bn1", "bn1", "bn2", "relu")]
        on_features += [f"{last}.features + {any_one}.features", f"{any_one}.features + {last}.features"]
        on_sparse = [f"self.{name}({source})" for name in ("conv1", "shortcut", "sparse_norm")]
        return choose([*on_sparse, *(f"replace({last}, {each})" for each in on_features)])

    assert sum(assert_does_as_written(x, list(map(line, range(7)))) for _ in range(300)) > 250


def test_a_plan_frees_what_it_no_longer_needs(device):
    block, x, first = jit3d.fuse(Block().to(device)), random_tensor(device), []
    block.conv1.register_forward_hook(lambda _, __, output: first.append(weakref.ref(output.features)))
    block.conv2.register_forward_hook(lambda *_: first.append(first[0]()))
    with torch.no_grad():
        block(x)
    assert first[1] is None


def test_the_operator_has_gradients_of_its_own(device):
    features, residual, weight = (
        torch.randn(shape, device=device, requires_grad=True) for shape in ((9, 5), (9, 5), 5)
    )
    ours = jit3d.ops.batch_norm(input=features, weight=weight, residual=residual, activation="relu").output
    theirs = (nn.functional.batch_norm(features, None, None, weight, training=True) + residual).relu()
    leaves = features, residual, weight
    assert_agree(dict(enumerate(gradients(ours, leaves))), dict(enumerate(gradients(theirs, leaves))), 2e-5)


@pytest.mark.slow
def test_a_frozen_cache_without_the_kernels_warns_and_runs_unfused(python, tmp_path, device):
    program = f"""
import warnings, torch, jit3d.spconv.pytorch as spconv
torch.set_default_device("{device}")
x = spconv.SparseConvTensor(torch.tensor([[1.0], [3]]), torch.tensor([[0, 0], [0, 1]]).int(), [2], 1)
with warnings.catch_warnings(record=True) as caught:
    print(spconv.SparseSequential(torch.nn.BatchNorm1d(1))(x).features.round().tolist(), caught[0].message)
"""
    printed = python("-c", program, JIT3D_FROZEN=1, JIT3D_CACHE=tmp_path / "empty.db")
    assert printed.startswith("[[-1.0], [1.0]] jit3d: batch normalisation runs unfused")


class Dropped(Block):
    def forward(self, x):
        if torch.rand(()) < 1e-9:
            return x
        out = self.conv1(x)
        return replace(out, self.relu(self.bn1(out.features) + x.features))


class Frozen(Block):
    forward = torch.no_grad()(as_written)


class Typed(Block):
    def forward(self, x):
        out, identity = self.conv1(x), self.bn2(x.features) if isinstance(self.bn2, nn.Module) else x.features
        return replace(out, self.relu(self.bn1(out.features) + identity))


class Guarded(Block):
    def forward(self, x):
        try:
            self.rows = x.indices.shape[0]
        except Exception:
            return as_written(self, x)
        return as_written(self, x)


class Named(Block):
    def forward(self, x):
        return x if self.conv1.name is None else as_written(self, x)


class Identical(Block):
    def forward(self, x):
        return x if self.conv1(x) is x else as_written(self, x)


class Optional(Block):
    def forward(self, x):
        extra = self.relu(x.features)
        return x if extra is None else as_written(self, x)


class Ranked(Block):
    def forward(self, x):
        return as_written(self, x) if self.relu(x.features).dim() == 2 else x


@pytest.mark.parametrize("kind", [Dropped, Frozen, Typed, Guarded, Named, Identical, Optional, Ranked])
def test_a_block_that_looks_beyond_its_arguments_is_left_alone(kind):
    assert "_jit3d_plan" in vars(jit3d.fuse(Block()))
    assert "_jit3d_plan" not in vars(jit3d.fuse(kind()))


def test_a_block_with_a_dense_branch_is_left_alone():
    assert "_jit3d_plan" not in vars(jit3d.fuse(Block(spconv.SparseSequential(spconv.ToDense()))))


def test_a_plan_serves_only_the_forward_that_it_follows(device):
    def other(self, x):
        return replace(x, self.bn2(x.features))

    kind, x = type("Patched", (Block,), {"forward": as_written}), random_tensor(device)
    first = jit3d.fuse(kind().to(device))
    kind.forward = other
    jit3d.fuse(kind())
    assert_agree(first(x).features, first.bn2(x.features), 0)


def test_the_result_of_a_leaky_block_may_be_changed_in_place(device):
    block = Block().to(device)
    block.relu = nn.LeakyReLU(0.2)
    network = spconv.SparseSequential(jit3d.fuse(block), nn.Hardtanh(inplace=True))
    assert_same_as_unfused(network, random_tensor(device), fused=2)


def test_a_norm_that_the_shortcut_shares_keeps_the_order_of_its_statistics(device):
    block = Block()
    block.shortcut = spconv.SparseSequential(block.bn2)
    assert_same_as_unfused(jit3d.fuse(block.to(device)), random_tensor(device), fused=3)


@pytest.mark.gpu
def test_a_layer_that_runs_unfused_passes_on_an_earlier_error(device):
    x = random_tensor(device)
    x.indices[0, 1] = 99
    ops.submanifold_map(coords=x.indices, batch=x.batch_size, shape=x.spatial_shape)
    x.features.sum().item()  # the kernel has then run
    with pytest.raises(ValueError, match="bad data"):
        _norm.normalise(norm().to(device), x.features, None, None)


def test_dense_layers_need_no_gpu(monkeypatch):
    monkeypatch.delenv("JIT3D_BACKEND", raising=False)
    assert spconv.SparseSequential(norm(), nn.ReLU())(random_tensor("cpu")).features.min() == 0


def test_a_checkpoint_may_lose_a_hook_before_it_runs_again(device):
    network, x = spconv.SparseSequential(norm(), nn.ReLU()).to(device), random_tensor(device)
    with network[1].register_forward_hook(lambda *_: None):
        output = checkpoint(network, x, use_reentrant=False).features
    assert_agree(gradients(output, [x.features])[0], gradients(network(x).features, [x.features])[0], 1e-4)
