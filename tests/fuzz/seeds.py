"""seeds.py FOLDER: writes small, valid inputs for each fuzz target. Run it from the root of the checkout."""

import base64
import gzip
import io
import json
import sqlite3
import struct
import sys
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

POINTS: list[tuple[float, ...]] = [(i * 0.5, i % 3 - 1.25, 2.0, i / 8) for i in range(8)]


def packed(code: str, rows: list[tuple[float, ...]], order: str = "<") -> bytes:
    return b"".join(struct.pack(order + code * len(row), *row) for row in rows)


def as_text(rows: list[tuple[float, ...]], separator: str = " ", newline: str = "\n") -> str:
    return "".join(separator.join(map(str, row)) + newline for row in rows)


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(Path().glob(pattern))]


def npy(
    descr: str | list[tuple[object, ...]], shape: str, data: bytes, fortran: bool = False, version: int = 1
) -> bytes:
    header = f"{{'descr': {descr!r}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY" + struct.pack("<BBH" if version == 1 else "<BBI", version, 0, len(header)) + header + data


def zipped(method: int, contents: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def npz(method: int, **arrays: bytes) -> bytes:
    return zipped(method, {f"{name}.npy": content for name, content in arrays.items()})


def las(minor: int, point_format: int, point_bytes: int) -> bytes:
    header = bytearray({3: 235, 4: 375}.get(minor, 227))
    header[:4], header[24:26] = b"LASF", (1, minor)
    struct.pack_into("<HIIBHI", header, 94, len(header), len(header), 0, point_format, point_bytes, 2)
    struct.pack_into("<6d", header, 131, 0.01, 0.01, 0.01, 5e5, 5e6, 0)
    return bytes(header) + bytes(range(2 * point_bytes))


def plys(names: list[str], rows: list[tuple[float, ...]]) -> list[bytes]:
    """In each encoding, with an element of lists before the vertices."""

    def ply(encoding: str, kind: str, body: bytes) -> bytes:
        lines = ["ply", f"format {encoding} 1.0", "comment a", "element face 1", "property list uchar int vertex_index"]
        lines += [f"element vertex {len(rows)}", *(f"property {kind} {name}" for name in names), "end_header\n"]
        return "\n".join(lines).encode() + body

    return [
        ply("ascii", "float", ("3 0 1 2\n" + as_text(rows)).encode()),
        ply("binary_little_endian", "float", struct.pack("<B3i", 3, 0, 1, 2) + packed("f", rows)),
        ply("binary_big_endian", "double", struct.pack(">B3i", 3, 0, 1, 2) + packed("d", rows, ">")),
    ]


def gaussian_plys(rest: int) -> list[bytes]:
    counts = {"f_dc": 3, "f_rest": rest, "scale": 3, "rot": 4}
    names = ["x", "y", "z", "opacity", *["filter_3D"] * (rest == 9)]
    names += [f"{stem}_{i}" for stem, count in counts.items() for i in range(count)]
    return plys(names, [tuple(row + i / 4 for i in range(len(names))) for row in range(2)])


def pcds() -> list[bytes]:
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 4\nHEIGHT 2\n"
        "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 8\nDATA "
    )
    x, y, z, rgb = (packed("f", [column]) for column in zip(*POINTS, strict=True))
    z_repeated = b"\x03" + z[:4] + bytes([7 << 5, 28 - 9, 3])  # one value, and a long match 4 bytes back
    lzf = b"\x1f" + x + b"\x1f" + y + z_repeated + b"\x1f" + rgb
    return [
        (header + "ascii\n" + as_text(POINTS)).encode(),
        (header + "binary\n").encode() + packed("f", POINTS),
        (header + "binary_compressed\n").encode() + struct.pack("<II", len(lzf), 128) + lzf,
    ]


def spz(version: int, degree: int) -> bytes:
    """Two Gaussians. Before version 4, what is inside the gzip stream."""
    widths = [6 if version == 1 else 9, 1, 3, 3, 3 if version <= 2 else 4, 3 * degree * (degree + 2)]
    arrays = [bytes(range(100, 100 + 2 * width)) for width in widths if width]
    header = b"NGSP" + struct.pack("<II4B", version, 2, degree, 12, 1, len(arrays) if version == 4 else 0)
    if version < 4:
        return header + b"".join(arrays)
    # Zstandard frames of one raw block, which mutations can get through.
    frames = [b"\x28\xb5\x2f\xfd\x20" + bytes([len(a)]) + (len(a) << 3 | 1).to_bytes(3, "little") + a for a in arrays]
    table = b"".join(struct.pack("<QQ", len(frame), len(a)) for frame, a in zip(frames, arrays, strict=True))
    return header + struct.pack("<I12x", 32) + table + b"".join(frames)


def compressed_ply(ranges: int, rest: int) -> bytes:
    fields = ["x", "y", "z", "scale_x", "scale_y", "scale_z", "r", "g", "b"][:ranges]
    lines = ["ply", "format binary_little_endian 1.0", "comment antialiased 1", "element chunk 1"]
    lines += [f"property float {end}_{field}" for end in ("min", "max") for field in fields]
    lines += ["element vertex 2", *(f"property uint packed_{x}" for x in ("position", "rotation", "scale", "color"))]
    lines += ["element sh 2", *(f"property uchar f_rest_{i}" for i in range(rest)), "end_header\n"]
    return "\n".join(lines).encode() + packed("f", [(-1,) * ranges, (1,) * ranges]) + bytes(range(32 + 2 * rest))


def ksplat(level: int, degree: int) -> bytes:
    """Three Gaussians, in a full bucket and a partial one."""
    header = struct.pack("<BB2x4IH", 0, 1, 1, 1, 3, 3, level).ljust(4096, b"\0")
    section = struct.pack("<4IfH2x4IH", 3, 3, 2, 2, 5, 12, 32767, 0, 1, 1, degree).ljust(1024, b"\0")
    record_bytes = [44, 24, 24][level] + [4, 2, 1][level] * 3 * degree * (degree + 2)
    return header + section + struct.pack("<I6f", 1, *range(6)) + b"\x3c" * 3 * record_bytes


def flat_webp(width: int, height: int) -> bytes:
    """Lossless and of one colour. Each of the five prefix codes has one symbol, so a pixel takes no bits."""
    green, red, blue, alpha, distance = 0, 5, 200, 253, 0
    bits = 0x2F | (width - 1) << 8 | (height - 1) << 22 | 1 << 36
    for i, symbol in enumerate([green, red, blue, alpha, distance]):
        bits |= (0b101 | symbol << 3) << (43 + 11 * i)
    chunk = b"VP8L" + struct.pack("<I", 16) + bits.to_bytes(16, "little")
    return b"RIFF" + struct.pack("<I", 4 + len(chunk)) + b"WEBP" + chunk


def sog(version: int) -> dict[str, bytes]:
    ranges = {"mins": -1, "maxs": 1}
    codes = ranges if version == 1 else {"codebook": [i % 3 for i in range(256)]}
    meta = {
        "version": version,
        "count": 3,
        "means": {"shape": [3, 3], "mins": [-1, -2, -3], "maxs": [1, 2, 3], "files": ["0", "1"]},
        "quats": {"files": ["2"]},
        "scales": {**codes, "files": ["3"]},
        "sh0": {**codes, "files": ["4"]},
        "shN": {**codes, "files": ["5", "6"]},
    }
    images = {str(i): flat_webp(192 if i == 5 else 2, 2) for i in range(7)}
    return {"meta.json": json.dumps(meta, separators=(",", ":")).encode(), **images}


def gltf(binary: bool) -> bytes:
    """Two nodes show a plain primitive and a compressed one."""
    splatting = "KHR_gaussian_splatting"
    accessors = {"SCALE": 0, "ROTATION": 1, "OPACITY": 2, "SH_DEGREE_0_COEF_0": 0}
    accessors |= {f"SH_DEGREE_1_COEF_{i}": 0 for i in range(3)}
    attributes = {"POSITION": 0} | {f"{splatting}:{name}": index for name, index in accessors.items()}
    buffer = packed("f", [(0.5, 0.25, 1, 0), (2, 1, 0.5, 1)]) + spz(3, 1)
    uri = {} if binary else {"uri": "data:;base64," + base64.b64encode(buffer).decode()}
    primitives = [
        {"attributes": attributes, "extensions": {splatting: {"colorSpace": "srgb_rec709_display"}}},
        {"extensions": {splatting: {"extensions": {f"{splatting}_compression_spz_2": {"bufferView": 1}}}}},
    ]
    document = {
        "asset": {"version": "2.0"},
        "extensionsRequired": [splatting],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [
            {"mesh": 0, "children": [1], "matrix": [0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 2, 0, 1e6, 0, 0, 1]},
            {"mesh": 0, "rotation": [0, 0.6, 0, 0.8], "scale": [1, 2, 3], "translation": [1, 2, 3]},
        ],
        "meshes": [{"primitives": primitives}],
        "accessors": [
            {"bufferView": 0, "byteOffset": 0, "count": 2, "type": shape, "componentType": code, "normalized": True}
            for shape, code in (("VEC3", 5126), ("VEC4", 5122), ("SCALAR", 5121))
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": 32, "byteStride": 16},
            {"buffer": 0, "byteOffset": 32, "byteLength": len(buffer) - 32},
        ],
        "buffers": [{"byteLength": len(buffer), **uri}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return b"glTF" + struct.pack("<II", 2, 12 + len(chunks)) + chunks if binary else text


def colmap_binary() -> bytes:
    cameras = struct.pack("<QIiQQ8d", 1, 7, 4, 64, 48, 50, 55, 32, 24, 0.1, 0, 0.01, 0)
    images = struct.pack("<QI7dI6sQ2dq", 1, 1, 1, 0, 0, 0, 1, 2, 3, 7, b"a.png", 1, 1.5, 2.5, 9)
    points = struct.pack("<QQ3d3BdQ2I", 1, 9, 1, 2, 3, 255, 51, 0, 0.5, 1, 1, 0)
    return b"<next>".join([cameras, images, points])


def png(colour_type: int, channels: int) -> bytes:
    rows = (b"\0" + bytes(range(4 * channels))) * 3
    chunks = [b"IHDR" + struct.pack(">2I5B", 4, 3, 8, colour_type, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def grey_jpeg(progressive: bool) -> bytes:
    """Each Huffman table has one code, of one bit, so zeros make a flat picture."""
    table = b"\1" + bytes(16)
    segments = [
        (0xDB, b"\0" + b"\1" * 64),
        (0xC2 if progressive else 0xC0, struct.pack(">B2H4B", 8, 16, 16, 1, 1, 0x11, 0)),
        (0xC4, b"\0" + table + b"\x10" + table),
        (0xDA, bytes([1, 1, 0, 0, 0 if progressive else 63, 0])),
    ]
    header = b"".join(struct.pack(">2BH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    return b"\xff\xd8" + header + b"\0\xff\xd9"


FRAME = {"file_path": "a.png", "transform_matrix": [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]}


def database(script: bytes) -> bytes:
    """In small pages, to fit the fuzzer's limit."""
    with tempfile.NamedTemporaryFile() as file, closing(sqlite3.connect(file.name)) as connection:
        connection.executescript("PRAGMA page_size = 512;" + script.decode())
        return Path(file.name).read_bytes()


ROWS = packed("f", POINTS)
CAMERA = [1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 3, 1400, 1400, 960, 540, 0, 0, -3, 0]
IMAGE = {"width": 1920, "height": 1080}
TRAINED = {"fx": 1.4e3, "fy": 1400, "position": [0, 0, -3], "rotation": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}
MANIFEST = """Version: 1
anchors: [&half {dtype: [FP16, bfloat16]}]
problems:
- {<<: [*half], operation: [conv, conv_backward], in_channels: 1_6, kernel: 3x1x1, size: 1.25e5}
- operation: "fps"
  few_samples: yes
"""
OWN_SPACE = """fields:
  dtype: {values: [f32, f16], default: f32, parameter: Element}
  columns: {range: [1, 4096]}
variants:
  plain: {template: mine/scale, space: {THREADS: [128, 256]}, worth_trying: THREADS <= size}
defaults: [{use: plain THREADS=128, when: columns < 64}, {use: plain THREADS=256}]
shortlist: [{use: plain THREADS=256}]
"""
OWN_OPERATORS = """operators:
  scale:
    arguments:
      rows: {extent: [0, 65536]}
      window: {range: [1, 9], length: 2, default: 3x3}
      capacity: {range: [0, 99999], guess: 2 * rows, least: 8}
      factor: {real: [-inf, 1e9], default: 0.5}
      input: {in: dtype, shape: [2 * rows + 1, columns], counted: true}
      more: {inout: f32, list: true, optional: true}
      output: {out: dtype, shape: [capacity, "rows - 3 if len(window) > 1", [window, columns]], count: count}
      count: {out: i32, shape: []}
      state: {out: buffer, trim: true, when: columns > 1}
    size: rows * columns
    backward: scale_backward
  scale_backward:
    arguments: {rows: scale, state: scale, grad_input: {from: scale, optional: true}}
    size: rows
cases: {test: {small: {rows: 5, columns: 3}}}
"""
TEMPLATE = """#pragma once
#include "fps/fps.h"
J3D_TYPE(Element, f16, f32);
J3D_CHOICE(THREADS, 128, 256);
J3D_RANGE(EACH, 2, 1, max(4, WAVE));
J3D_CONST(BYTES,
          round_up(THREADS * EACH * sizeof(Element), 16));
J3D_REQUIRE(BYTES > 0 && same_type(Element, f16), "a reason, with a comma");
J3D_LEAST_COMPILER(1200);
J3D_OPERAND_LISTS(PRODUCT, 8, 16);
J3D_KERNEL(first, Args, THREADS, BYTES, 64) {}
"""


def network(*nodes: tuple[str, dict[str, object], dict[str, object]]) -> str:
    """Node N writes the value N, and with it N.sites if it is a strided map. The weights are `w` and `b`."""
    results = {"submanifold_map": "map", "strided_map": "map", "to_dense": "dense"}
    return json.dumps(
        {
            "version": 1,
            "sizes": {"batch": {"value": 1}, **{name: {"expected": 5, "capacity": 9} for name in "nm"}},
            "inputs": [
                {"name": name, "dtype": dtype, "shape": ["n", 4]} for name, dtype in (("x", "f16"), ("c", "i32"))
            ],
            "nodes": [
                {
                    "name": op,
                    "op": op,
                    "in": reads,
                    "out": {results.get(op, "output"): str(number)}
                    | ({"out_coords": f"{number}.sites"} if op == "strided_map" else {}),
                    "with": scalars,
                }
                for number, (op, reads, scalars) in enumerate(nodes)
            ],
            "outputs": [{"name": "y", "value": str(len(nodes) - 1)}],
        }
    )


GRID: dict[str, object] = {"batch": "batch", "shape": [2, 3, "2 * 2"]}
NETWORKS: list[bytes | str] = [
    network(
        ("strided_map", {"coords": "c"}, {**GRID, "kernel": [1, 1, 2], "capacity": "m"}),
        ("conv", {"map": "0", "input": "x", "weight": "w", "bias": "b"}, {"outputs": "m"}),
        ("affine", {"input": "1", "scale": "b"}, {}),
        ("conv", {"map": "0", "input": "2", "weight": "w"}, {"outputs": "n", "inverse": 1}),
        ("add", {"input": "3", "other": "x"}, {}),
        ("activation", {"input": "4"}, {"function": "relu"}),
        ("to_dense", {"coords": "c", "features": "5"}, GRID),
        ("permute", {"input": "6"}, {"axes": [0, 4, 1, 3, 2]}),
        ("reshape", {"input": "7"}, {"shape": [1, -1, 3]}),
    ),
    network(
        ("submanifold_map", {"coords": "c"}, GRID),
        ("pool", {"map": "0", "input": "x"}, {"inputs": "n", "outputs": "n"}),
        ("layer_norm", {"input": "1"}, {"epsilon": 0.1}),
        ("concat", {"inputs": ["1", "2"]}, {}),
        ("sum_columns", {"input": "3"}, {"group": 2}),
        ("linear", {"input": "4", "weight": "b"}, {}),
        ("columns", {"input": "c"}, {"indices": [0]}),
        ("gather_rows", {"input": "5", "indices": "6"}, {}),
        ("cast", {"input": "7"}, {"dtype": "f32"}),
    ),
]

SEEDS: dict[str, list[bytes | str]] = {
    "network": [*files("tests/fixtures/network-*.safetensors")],
    "network_nodes": NETWORKS,
    "manifest": [MANIFEST, MANIFEST.encode("utf-16"), *files("configs/manifests/[bp]*.yaml", "tests/fixtures/m*.yaml")],
    "targets": [*files("configs/targets.yaml")],
    "space": [*files("configs/ops/fps.yaml", "configs/ops/bev.yaml", "tests/release/previous/fps_space.yaml")],
    "expression": [
        "!(size <= 8 || size % 3 != 1) && sizeof(dtype) >= 2 ? min(size / 2, 7) - 1 : same_type(dtype, f16)",
        "round_up(size, MOST / 2) + ceil_div(LEAST, size) * max(0 - size, 1) == MOST",
    ],
    "template": [TEMPLATE, *files("templates/fps/block.cu")],
    "record": [
        line[: line.rfind(b"\t") + 1] for log in files("tests/fixtures/*.log") for line in log.splitlines() if line
    ],
    "own_space": [OWN_SPACE, OWN_SPACE + OWN_OPERATORS, *files("configs/ops/[dgmv]*.yaml", "configs/ops/conv.yaml")],
    "log": [*files("tests/fixtures/*.log")],
    "database": [*map(database, files("tests/fixtures/*.sql"))],
    "winners": [*files("tests/fixtures/export-*.yaml")],
    "journal": [
        "".join(
            f"{7:016x} {key:016x} {kind} 1.125 0 3e8 block THREADS=64\ta reason\n"
            for key, kind in enumerate(["timed", "rejected", "overdue", "finished"])
        )
    ],
    "npy": [
        npy("<f4", "(8, 4)", ROWS),
        npy(">f8", "(2, 4, 4)", packed("d", POINTS, ">"), fortran=True, version=2),
        npy("<f2", "(8, 4)", packed("e", POINTS)),
        npy("<i8", "(1, 3)", struct.pack("<3q", 1, -2, 3)),
        npy("|u1", "(0, 3)", b""),
        npy([("z", "<f4"), ("x", ">i4"), ("y", "<f4"), ("", "|V1"), ("n", "<f2"), ("ok", "|b1")], "(8,)", ROWS),
        npy([("pos", "<f4", (3,)), ("label", "<U1")], "(2, 4)", ROWS, fortran=True),
    ],
    "npz": [
        npz(zipfile.ZIP_STORED, arr_0=npy("<f4", "(8, 4)", ROWS)),
        npz(zipfile.ZIP_DEFLATED, points=npy("<f4", "(8, 4)", ROWS), labels=npy("|u1", "(1,)", b"a")),
        npz(zipfile.ZIP_DEFLATED, **dict.fromkeys("xyz", npy("<f4", "(32,)", ROWS))),
    ],
    "las": [las(0, 0, 20), las(2, 3, 36), las(3, 5, 63), las(4, 6, 30), las(4, 10, 67)],
    "laz": [*files("tests/fixtures/*.laz")],
    "bin": [packed("f", POINTS * 15)],
    "ply": [*plys(["z", "x", "y", "intensity"], POINTS)],
    "pcd": [*pcds()],
    "table": [
        as_text(POINTS),
        as_text(POINTS[::-1] + POINTS[3:], ","),
        "%time,field.pos.x,field.pos.y,field.pos.z\ns,m,m,[m]\n" + as_text(POINTS, ","),
        "//X Y Z Scalar field\n" + as_text(POINTS),
        "8\n" + as_text(POINTS, "\t"),
        '# a scan\n"X","Y","Z",i,label\r\n' + as_text(POINTS, ",", ",car\r\n") + ",,,,\r\n",
        ("x;y;z;i\n" + as_text(POINTS, ";").replace(".", ",")).encode("utf-16"),
    ],
    "scene_ply": [*gaussian_plys(0), *gaussian_plys(9), *gaussian_plys(72)],
    "splat": [b"".join(struct.pack("<6f8B", *point[:3], 0.1, 0.2, 0.3, *range(120, 128)) for point in POINTS[:2])],
    "spz": [spz(1, 0), spz(4, 0), spz(4, 4), gzip.compress(spz(3, 1), mtime=0)],
    "spz_content": [spz(2, 0), spz(3, 3), spz(3, 4)],
    "compressed_ply": [compressed_ply(6, 0), compressed_ply(9, 9), compressed_ply(9, 45)],
    "ksplat": [ksplat(0, 0), ksplat(1, 1), ksplat(2, 2)],
    "sog": [zipped(zipfile.ZIP_STORED, sog(1)), zipped(zipfile.ZIP_DEFLATED, sog(2))],
    "sog_content": [b"<next>".join(sog(version).values()) for version in (1, 2)],
    "glb": [gltf(binary=True)],
    "gltf": [gltf(binary=False)],
    "convert": [*gaussian_plys(9), spz(3, 4)],
    "checkpoint": [struct.pack("<8s6i4qd", b"j3dtrain", 3, 0, 10, 0, 0, 2, 7, 1, 100, 0, 1) + bytes(4 * (2 + 44))],
    "colmap_binary": [colmap_binary()],
    "colmap_text": [
        f"# cameras\n7 {lens}\n<next>1 1 0 0 0 1 2 3 7 a.png\n1.5 2.5 9\n<next>9 1 2 3 255 51 0 0.5 1 0\n"
        for lens in ("SIMPLE_RADIAL 64 48 50 32 24 0.1", "OPENCV_FISHEYE 64 48 30 30 32 24 0.1 0 0 0")
    ],
    "transforms": [
        json.dumps({"w": 64, "h": 48, "fl_x": 50, "k1": 0.1, "camera_model": "OPENCV", "frames": [FRAME]}),
        json.dumps({"camera_angle_x": 0.7, "frames": [FRAME, FRAME]}),
    ],
    "jpeg": [grey_jpeg(progressive=False), grey_jpeg(progressive=True)],
    "png": [png(0, 1), png(2, 3), png(6, 4)],
    "cameras": [
        json.dumps([{"name": "front", **IMAGE, "camera": CAMERA, "other": {"a": [None, True, "\u00e9\n"]}}]),
        json.dumps([{"img_name": name, **IMAGE, **TRAINED} for name in ("back", "front")]),
    ],
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
