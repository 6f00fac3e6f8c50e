"""The handlers' own declarations of XLA's structs, against the header of the installed jaxlib."""

import os
import subprocess
from pathlib import Path

import pytest

jax = pytest.importorskip("jax")

HANDLERS = Path(__file__).resolve().parents[1] / "jit3d/jax"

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
    "XLA_S32": "DataType_S32",
    "XLA_U8": "DataType_U8",
    "XLA_F32": "DataType_F32",
    "XLA_SCALAR_ATTRIBUTE": "AttrType_SCALAR",
    "XLA_STRING_ATTRIBUTE": "AttrType_STRING",
}


def claims():
    for ours, theirs in CONSTANTS.items():
        yield f"int({ours}) == int(XLA_FFI_{theirs})"
    for ours, theirs, _ in WHOLE_STRUCTS:
        yield f"sizeof({ours}) == sizeof(XLA_FFI_{theirs})"
    for ours, theirs, fields in WHOLE_STRUCTS + PREFIXES:
        for field in fields.split():
            our_field, their_field = field.split("=")[0], field.split("=")[-1]
            yield f"offsetof({ours}, {our_field}) == offsetof(XLA_FFI_{theirs}, {their_field})"
            yield f"sizeof({ours}::{our_field}) == sizeof(XLA_FFI_{theirs}::{their_field})"


def test_the_declarations_match_jaxlib():
    includes = ["#include <xla_ffi.h>", "#include <xla/ffi/api/c_api.h>"]
    source = "\n".join(includes + [f'static_assert({claim}, "{claim}");' for claim in claims()])
    folders = ["-isystem", jax.ffi.include_dir(), "-I", str(HANDLERS)]
    command = [os.environ.get("CXX", "c++"), "-fsyntax-only", *folders, "-xc++", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
