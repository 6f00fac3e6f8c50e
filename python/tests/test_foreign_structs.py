"""The extension's own declarations of XLA's and DLPack's structs, against the headers of jaxlib and torch."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
import torch.utils.cpp_extension

EXTENSION = Path(__file__).resolve().parents[1] / "ext"

# Ours, XLA's, and the fields, as "ours=theirs" where the names differ.
WHOLE_STRUCTS = [
    ("XlaVersion", "Api_Version", "struct_size extension_start major_version minor_version"),
    ("XlaMetadataExtension", "Metadata_Extension", "extension_base extension_base.type metadata"),
    ("XlaErrorArgs", "Error_Create_Args", "struct_size extension_start message errc"),
    ("XlaStreamArgs", "Stream_Get_Args", "struct_size extension_start ctx stream"),
    ("XlaDeviceArgs", "DeviceOrdinal_Get_Args", "struct_size extension_start ctx device_ordinal"),
    ("XlaBuffers", "Args", "size buffers=args"),
    ("XlaBuffers", "Rets", "size buffers=rets"),
]
PREFIXES = [
    ("XlaMetadata", "Metadata", "api_version traits"),
    (
        "XlaApi",
        "Api",
        "api_version create_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get "
        "get_device=XLA_FFI_DeviceOrdinal_Get",
    ),
    ("XlaBuffer", "Buffer", "dtype data rank dims"),
    ("XlaString", "ByteSpan", "ptr len"),
    ("XlaScalar", "Scalar", "dtype value"),
    ("XlaAttributes", "Attrs", "size types names attrs"),
    ("XlaCallFrame", "CallFrame", "extension_start api ctx args rets attrs"),
]
CONSTANTS = {
    "XLA_MAJOR_VERSION": "API_MAJOR",
    "XLA_METADATA_EXTENSION": "Extension_Metadata",
    "XLA_INVALID_ARGUMENT": "Error_Code_INVALID_ARGUMENT",
    "XLA_INTERNAL": "Error_Code_INTERNAL",
    **{f"XLA_{name}": f"DataType_{name}" for name in ("S32", "S64", "U8", "U32", "F16", "F32", "F64", "BF16")},
    "XLA_SCALAR_ATTRIBUTE": "AttrType_SCALAR",
    "XLA_STRING_ATTRIBUTE": "AttrType_STRING",
}


def xla_claims():
    for ours, theirs in CONSTANTS.items():
        yield f"int({ours}) == int(XLA_FFI_{theirs})"
    for ours, theirs, _ in WHOLE_STRUCTS:
        yield f"sizeof({ours}) == sizeof(XLA_FFI_{theirs})"
    for ours, theirs, fields in WHOLE_STRUCTS + PREFIXES:
        for field in fields.split():
            our_field, their_field = field.split("=")[0], field.split("=")[-1]
            yield f"offsetof({ours}, {our_field}) == offsetof(XLA_FFI_{theirs}, {their_field})"
            yield f"sizeof({ours}::{our_field}) == sizeof(XLA_FFI_{theirs}::{their_field})"


def dlpack_claims():
    yield "DL_MAJOR_VERSION == DLPACK_MAJOR_VERSION && sizeof(DlTensor) == sizeof(DLTensor)"
    for name in "CPU", "CUDA", "ROCM", "Int", "UInt", "Float", "Bfloat":
        yield f"int(DL_{name.upper()}) == int(kDL{name})"
    tensor = "data device.device_type device.device_id ndim dtype.code dtype.bits dtype.lanes shape strides byte_offset"
    for field in tensor.split():
        yield f"offsetof(DlTensor, {field.split('.')[-1]}) == offsetof(DLTensor, {field})"
    yield "offsetof(DlExchange, major) == offsetof(DLPackExchangeAPI, header.version.major)"
    yield "offsetof(DlExchange, describe) == offsetof(DLPackExchangeAPI, dltensor_from_py_object_no_sync)"


def assert_holds(claims, ours, theirs, folders):
    source = "\n".join([f'#include "{ours}"', f"#include <{theirs}>", *(f'static_assert({c}, "{c}");' for c in claims)])
    command = [os.environ.get("CXX", "c++"), "-fsyntax-only", *(f"-I{each}" for each in folders), "-xc++", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True, cwd=EXTENSION)
    assert result.returncode == 0, result.stderr


def test_the_declarations_match_jaxlib():
    assert_holds(xla_claims(), "xla_ffi.h", "xla/ffi/api/c_api.h", [pytest.importorskip("jax").ffi.include_dir()])


@pytest.mark.skipif(not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="needs torch 2.10")
def test_the_declarations_match_dlpack():
    assert_holds(dlpack_claims(), "dlpack.h", "ATen/dlpack.h", torch.utils.cpp_extension.include_paths())
