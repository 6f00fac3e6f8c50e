"""Models that no network file could stand for."""

import inspect

import numpy as np
import pytest
import torch
from torch import nn

import jit3d
import jit3d.spconv.pytorch as spconv
from jit3d.network import _aten_arithmetic, _lowering
from jit3d.spconv.pytorch.functional import sparse_add
from network_support import sparse


def branches_on_data(x):
    return x.relu() if x.max() > 100 else x.tanh()


def branches_on_rows(x):
    return x.relu() if len(x) > 5000 else x.tanh()


def branches_on_shape(x):
    return x.relu() if x.shape[0] > 5000 else x.tanh()


def branches_on_one_row(x):
    return x.relu() if len(x) > 1 else x


def branches_after_another_reading(x):
    return x.relu() if x.shape[1] == 8 and x.shape[0] > 5000 else x.tanh()


def branches_twice(x):
    return x.relu() if x.max() > 100 and x.min() < -100 else x.tanh()


def reads_a_number(x):
    return x / round(x.abs().clamp(max=1).max().item())


def reads_through_numpy(x):
    return x * float(np.sign(x.abs().cpu().numpy().max()))


def divides_by_rows(x):
    return x / x.size(0)


def keeps_some_rows(x):
    return x[:1000].relu()


def keeps_no_columns(x):
    return x[:, 8:]


def clamps_to_infinity(x):
    return x.clamp(min=np.inf)


def sorts(x):
    return x.sort(1).values.relu()


def centres(x):
    return x - x.mean(0)


def draws(x):
    return x + torch.randn(8, device=x.device)


def writes_a_row(x):
    x[0].zero_()
    return x.relu()


def uses_frame_statistics(x):
    return nn.functional.batch_norm(x, None, None, training=True)


def drops_out(x):
    return nn.functional.dropout(x)


@pytest.fixture
def refuse(device, tmp_path):
    """Gives the message. An older file at the path stays as it was."""

    def refuse(model, *arguments):
        path = tmp_path / "network.safetensors"
        path.write_text("older")
        torch.manual_seed(0)
        with pytest.raises(jit3d.ExportError) as raised:
            jit3d.export(model, [(torch.randn(40, 8, device=device), *arguments)], path)
        assert list(tmp_path.iterdir()) == [path] and path.read_text() == "older"
        return str(raised.value)

    return refuse


@pytest.mark.parametrize(
    "model, words",
    [
        (branches_on_data, "reads a value"),
        (branches_on_rows, "reads a row count"),
        (branches_on_shape, "reads a row count"),
        (branches_on_one_row, "reads a row count"),
        (branches_after_another_reading, "reads a row count"),
        (branches_twice, "reads a value"),
        (reads_a_number, "reads a value"),
        (reads_through_numpy, "reads a value"),
        (divides_by_rows, "aten.div"),
        (keeps_some_rows, "aten.slice"),
        (keeps_no_columns, "no columns"),
        (clamps_to_infinity, "must be finite"),
        (sorts, "aten.sort"),
        (centres, "aten.mean"),
        (draws, "aten.randn"),
        (writes_a_row, "changed in place"),
        (uses_frame_statistics, "statistics"),
        (drops_out, "call eval()"),
    ],
)
def test_the_operation_is_named_with_its_line(refuse, model, words):
    message = refuse(model)
    assert message.startswith(f"{__file__}:{inspect.getsourcelines(model)[1] + 1}: ") and words in message


def test_training_mode_is_refused_before_it_changes_the_model(refuse, device):
    model = nn.Sequential(nn.ReLU(), nn.BatchNorm1d(8)).to(device)
    assert "call eval() on the model (in layer `1`)" in refuse(model)
    assert model[1].num_batches_tracked == 0


def test_an_inverse_layer_after_sparse_add(refuse, device):
    down = spconv.SparseConv3d(8, 8, 3, stride=2, padding=1, indice_key="down").to(device)
    up = spconv.SparseInverseConv3d(8, 8, 3, indice_key="down").to(device)

    def model(features, indices):
        coarse = down(spconv.SparseConvTensor(features, indices, (7, 8, 9), 2))
        return up(sparse_add(coarse, coarse))

    message = refuse(model, sparse(device, 40).indices)
    assert message.startswith(f"{__file__}:") and "sparse_add keeps no maps" in message


@pytest.mark.parametrize("head", [torch.squeeze, lambda pooled: pooled.tanh() if len(pooled) > 1 else pooled])
def test_a_model_that_treats_one_sample_apart(refuse, device, head):
    def model(features, indices, batch):
        return head(spconv.SparseGlobalAvgPool()(spconv.SparseConvTensor(features, indices, (7, 8, 9), batch)))

    message = refuse(model, sparse(device, 40).indices, 2)
    assert message.startswith(f"{__file__}:") and "a batch of one sample" in message


def test_one_sample_is_not_blamed_for_other_faults(refuse, device):
    def model(features, indices, batch):
        return spconv.SparseGlobalAvgPool()(spconv.SparseConvTensor(features, indices, (7, 8, 9), batch)).unbind()

    assert "one sample" not in refuse(model, sparse(device, 40).indices, 2)


def test_a_grid_that_is_rounded_up(refuse, device):
    def model(features, indices):
        grid = (indices[:, 1:].amax(0) // 4 * 4 + 4).tolist()
        return spconv.SparseMaxPool3d(2)(spconv.SparseConvTensor(features, indices, grid, 2))

    assert "reads a value" in refuse(model, sparse(device, 40).indices)


@pytest.mark.parametrize("stride", [None, 2])
def test_features_after_a_sum_without_their_indices(refuse, device, stride):
    after = spconv.SparseConv3d(8, 8, 2, stride).to(device) if stride else nn.Identity()

    def model(features, indices):
        x = spconv.SparseConvTensor(features, indices, (7, 8, 9), 2)
        return after(sparse_add(x, x)).features

    assert "return their indices too" in refuse(model, sparse(device, 40).indices)


@pytest.mark.parametrize("head", [lambda total, _: total.long(), lambda total, indices: total[indices[:, 1]]])
def test_other_results_that_depend_on_the_order_of_a_sum(refuse, device, head):
    def model(features, indices):
        x = spconv.SparseConvTensor(features, indices, (7, 8, 9), 2)
        return head(sparse_add(x, x).features, indices)

    assert "another order than the model's" in refuse(model, sparse(device, 40).indices)


def test_a_model_with_state(refuse, device):
    calls = torch.zeros(1, device=device)
    assert "differs from frame to frame" in refuse(lambda x: x * calls.add_(1))


def test_data_that_is_no_tensor(refuse):
    assert "arguments[1] is a ndarray" in refuse(lambda x, more: x + float(more.sum()), np.ones(1000))


def test_an_input_whose_first_axis_is_not_rows(refuse, device):
    message = refuse(lambda x, scales: x * scales, torch.ones(8, device=device))
    assert message.startswith(f"{__file__}:") and "whose first axis is not rows" in message


def test_results_that_ignore_the_arguments(refuse):
    assert "nothing that the model returns" in refuse(lambda x: torch.ones(3))


def test_a_wrong_file_fails_its_check(refuse, monkeypatch):
    monkeypatch.setitem(_lowering.RULES, "tanh", lambda net, _: net.activation(net.operand("self"), "relu"))
    assert "on examples[0], the exported network differs from the model" in refuse(torch.tanh)


def test_wrong_labels_fail_their_check(refuse, monkeypatch):
    monkeypatch.setattr(_aten_arithmetic, "_negated_for_least", lambda net, x: net.affine(x, torch.tensor(-1), None))
    assert "the result has 40 other values of 40" in refuse(lambda x: x.bfloat16().argmax(1))


def test_only_labels_may_differ(refuse):
    def model(x):
        moved = torch.cat([(x.bfloat16() * 9).long(), x.bfloat16().argmax(1, keepdim=True)], 1)
        if not torch._C._len_torch_dispatch_stack():
            moved[0, 0] += 1
        return x.bfloat16().argmax(1), moved

    assert "the result[1] has 1 other values of 360" in refuse(model)


def test_a_sum_excuses_only_the_order_of_rows(refuse, device):
    def model(_, x):
        total = sparse_add(x, x)
        return total.replace_feature(total.features * (2 if torch._C._len_torch_dispatch_stack() else 3))

    assert "on examples[0], the exported network differs from the model" in refuse(model, sparse(device, 30))


def test_a_result_that_underflows_is_too_coarse_to_check(refuse):
    assert "underflows torch.float16" in refuse(lambda x: x.half() * 1e-7 * 30)


def test_bad_arguments(device, tmp_path):
    x, path = torch.randn(9, 8, device=device), tmp_path / "network.safetensors"
    for examples in [], [x], (x,), x:
        with pytest.raises(TypeError, match="list of tuples"):
            jit3d.export(torch.relu, examples, path)
    with pytest.raises(jit3d.ExportError, match="must have rows"):
        jit3d.export(torch.relu, [(x[:0],)], path)
    with pytest.raises(ValueError, match="names voxels, but the row counts are rows"):
        jit3d.export(torch.relu, [(x,)], path, capacities={"voxels": 5})
    with pytest.raises(FileNotFoundError, match="nowhere/network"):
        jit3d.export(torch.relu, [(x,)], tmp_path / "nowhere/network")
    assert not list(tmp_path.iterdir())
