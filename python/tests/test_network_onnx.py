"""Files in the ONNX dialect of NVIDIA's libspconv, against the same layers in torch."""

import pytest
import torch

import jit3d
import jit3d.spconv.pytorch as spconv
from network_support import assert_same, description, guide_code, sparse

onnx = pytest.importorskip("onnx")


@pytest.fixture
def layers(device):
    torch.manual_seed(0)
    layers = {
        "fine": spconv.SubMConv3d(8, 8, 3),
        "down": spconv.SparseConv3d(8, 8, 3, 2, (0, 1, 1), indice_key="down"),
        "up": spconv.SparseInverseConv3d(8, 8, 3, "down"),
    }
    return torch.nn.ModuleDict(layers).to(device, torch.float16).requires_grad_(False)


@pytest.fixture
def convert(layers, tmp_path):
    """Takes attributes to change, by node."""

    def convolution(name, source, activation):
        layer = layers[name]
        window = {name: getattr(layer, name) for name in ("kernel_size", "stride", "padding", "dilation")}
        kind = {"subm": layer.subm, "inverse": layer.inverse, "rulebook": layer.indice_key or name}
        attributes = window | kind | {"activation": activation, "output_bound": 500, "input_spatial_shape": [7, 8, 9]}
        return "SparseConvolution", [source, f"{name}.weight", f"{name}.bias"], attributes

    def convert(changes=None, **options):
        graph = {
            "fine": convolution("fine", "0", "ReLU"),
            "down": convolution("down", "fine", "None"),
            "up": convolution("up", "down", "None"),
            "add": ("Add", ["up", "fine"], {}),
            "relu": ("Relu", ["add"], {}),
            "dense": ("ScatterDense", ["relu"], {"format": "xyz", "output_shape": [1, 8, 7, 8, 9]}),
            "permute": ("Transpose", ["dense"], {"dims": [0, 1, 4, 2, 3]}),
            "bev": ("Reshape", ["permute"], {"dims": [1, 72, 7, 8]}),
        }
        nodes = [
            onnx.helper.make_node(op, inputs, [name], name, **attributes | (changes or {}).get(name, {}))
            for name, (op, inputs, attributes) in graph.items()
        ]
        weights = [onnx.numpy_helper.from_array(each.cpu().numpy(), name) for name, each in layers.named_parameters()]
        source, *results = (onnx.helper.make_empty_tensor_value_info(name) for name in ("0", "bev", "down"))
        model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "scn", [source], results, weights))
        onnx.save(model, tmp_path / "model.onnx")
        jit3d.import_onnx(tmp_path / "model.onnx", tmp_path / "network.safetensors", **options)
        return tmp_path / "network.safetensors"

    return convert


@pytest.mark.slow
def test_it_computes_what_the_layers_do(device, layers, convert):
    network = jit3d.load(convert())
    for batch in 1, 3:
        x = sparse(device, batch=batch, dtype=torch.float16)
        fine = layers.fine(x)
        fine = fine.replace_feature(fine.features.relu())
        down = layers.down(fine)
        bev = (layers.up(down) + fine).dense().relu().permute(0, 1, 4, 2, 3).flatten(1, 2)
        assert_same(network(x.features, x.indices, *[batch] * (batch > 1)), (bev, down), 1e-2)


def test_int8_becomes_f16_with_a_warning(convert):
    with pytest.warns(UserWarning, match="2 INT8 nodes will run in f16"):
        file = convert({"down": {"precision": "int8"}, "add": {"output_precision": "int8"}}, capacity=70)
    assert [size.get("capacity") for size in description(file)["sizes"].values()] == [None, 70, 500]


@pytest.mark.parametrize(
    "node, attributes, words",
    [
        ("fine", {"activation": "LeakyReLU"}, "`activation`"),
        ("fine", {"kernel_size": [3, 3]}, "weight has shape"),
        ("down", {"stride": [2]}, "3 entries"),
        ("up", {"rulebook": "other"}, "no earlier node"),
        ("dense", {"output_layout": "NCHW32"}, "only NCHW"),
        ("dense", {"output_shape": [1, 8, 9, 8, 7]}, "the nodes before it give"),
        ("permute", {"dims": [0, 1, 1, 2, 3]}, "an order of the axes"),
        ("bev", {"dims": [1, 71, 7, 8]}, "the elements"),
    ],
)
def test_a_bad_node_is_named(convert, tmp_path, node, attributes, words):
    with pytest.raises(jit3d.ExportError, match=f"node `{node}`.*{words}"):
        convert({node: attributes})
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@pytest.mark.slow
def test_the_guides_command(convert, tmp_path, python):
    converted = convert()
    (tmp_path / "model.onnx").rename(tmp_path / "centerpoint.scn.onnx")
    python("-c", f"import jit3d\n{guide_code('## From libspconv')}")
    assert (tmp_path / "centerpoint.safetensors").read_bytes() == converted.read_bytes()


def test_other_files(tmp_path):
    for contents, words in (b"no protobuf", "not an ONNX file"), (b"", "no SparseConvolution"):
        (tmp_path / "model.onnx").write_bytes(contents)
        with pytest.raises(jit3d.ExportError, match=words):
            jit3d.import_onnx(tmp_path / "model.onnx", tmp_path / "network.safetensors")
