"""_abi.py against the headers: a C++ compiler asserts every size, offset, value and type that it gives."""

import ctypes
import re
import subprocess
from collections.abc import Iterator

import pytest

from conftest import CHECKOUT
from jit3d import __version__, _abi

MIRRORED = ("core", "device", "spconv", "sparse", "voxelize", "splat", "bev", "fps")
SOURCE = "".join((CHECKOUT / f"include/jit3d/{name}.h").read_text() for name in MIRRORED)
HEADERS = re.sub(r"/\*.*?\*/", "", SOURCE, flags=re.DOTALL)

# Mirror<T> is T as ctypes can know it: no const, an enum as int, and a handle as void *.
PRELUDE = """
#include <jit3d/jit3d.h>
#include <type_traits>
using namespace std;

template <class T, class = void> constexpr bool is_defined = false;
template <class T> constexpr bool is_defined<T, void_t<decltype(sizeof(T))>> = true;

template <class T> struct Of { using type = conditional_t<is_enum_v<T>, int, T>; };
template <class T> using Mirror = typename Of<remove_cv_t<T>>::type;
template <class T> struct Of<T *> { using type = conditional_t<is_defined<T>, Mirror<T>, void> *; };
template <class T, size_t N> struct Of<T[N]> { using type = Mirror<T>[N]; };
template <class R, class... A> struct Of<R (*)(A...)> { using type = Mirror<R> (*)(Mirror<A>...); };
template <class R, class... A> using Function = R (*)(A...);

// Device memory is void * in Python, whatever it holds.
template <class C, class P> constexpr bool suits = is_same_v<C, P>;
template <class T> constexpr bool suits<T *, void *> = !is_function_v<T>;
template <class R, class... A, class S, class... B>
constexpr bool suits<R (*)(A...), S (*)(B...)> = suits<R, S> && (suits<A, B> && ...);
"""

SIMPLE_TYPES = {
    None: "void",
    _abi.Status: "int",
    ctypes.c_void_p: "void *",
    ctypes.c_char_p: "char *",
    ctypes.c_float: "float",
    ctypes.c_double: "double",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_int32: "int32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
}


def definitions(kind: str) -> Iterator[tuple[str, type, str]]:
    """Each struct or enum of the headers: its name, its class and its body."""
    for name, body in re.findall(rf"typedef {kind} (j3d_\w+) \{{(.*?)\}}", HEADERS, re.DOTALL):
        yield name, getattr(_abi, name.removeprefix("j3d_").title().replace("_", "")), body


def spell_function(result: type | None, parameters: list[type]) -> str:
    return f"Function<{', '.join(map(spell, [result, *parameters]))}>"


def spell(ctype: type | None) -> str:
    if ctype in SIMPLE_TYPES:
        return SIMPLE_TYPES[ctype]
    if issubclass(ctype, ctypes.Structure):
        return "j3d" + re.sub("[A-Z]", r"_\g<0>", ctype.__name__).lower()
    if issubclass(ctype, ctypes.Array):
        return f"{spell(ctype._type_)}[{ctype._length_}]"
    if hasattr(ctype, "_argtypes_"):
        return spell_function(ctype._restype_, ctype._argtypes_)
    return f"{spell(ctype._type_)} *"


def assert_in_cxx(claims: list[str]) -> None:
    assert claims
    source = PRELUDE + "".join(f'static_assert(({claim}), "{claim}");\n' for claim in claims)
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{CHECKOUT}/include", "-xc++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_structs_have_the_layout_of_the_headers():
    claims = []
    for name, struct, body in definitions("struct"):
        fields = [field for owner in reversed(struct.__mro__) for field in vars(owner).get("_fields_", ())]
        # Counted, since a field that is missing may hide in the padding.
        assert len(fields) == len(re.findall("[,;]", re.sub(r"\(.*?\)", "", body))), name
        claims.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, ctype in fields:
            claims.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"suits<Mirror<decltype({name}::{field})>, {spell(ctype)}>")
    assert_in_cxx(claims)


def test_enums_and_limits_have_the_values_of_the_headers():
    limits = re.findall(r"#define J3D_(?!VERSION)(\w+) \d", HEADERS)
    claims = [f"J3D_{limit} == {getattr(_abi, limit)}" for limit in limits]
    for _, enum, body in definitions("enum"):
        for constant, member in zip(re.findall(r"J3D_\w+", body), enum, strict=True):
            assert constant.endswith(f"_{member.name}")
            claims.append(f"{constant} == {member.value}")
    assert_in_cxx(claims)


def test_the_version_number_is_that_of_the_library():
    major, minor, patch = map(int, re.match(r"(\d+)\.(\d+)\.(\d+)", __version__).groups())
    assert_in_cxx([f"J3D_VERSION_NUMBER == {10000 * major + 100 * minor + patch}"])


def test_prototypes_are_those_of_the_headers():
    assert set(_abi.PROTOTYPES) == set(re.findall(r"^J3D_API .*?(j3d_\w+)\(", HEADERS, re.MULTILINE))
    assert_in_cxx(
        [f"suits<Mirror<decltype(&{name})>, {spell_function(*types)}>" for name, types in _abi.PROTOTYPES.items()]
    )


def test_a_struct_knows_its_size_and_its_fields():
    desc = _abi.FpsDesc(samples=7)
    assert (desc.size, desc.samples, desc.dims) == (ctypes.sizeof(desc), 7, 0)
    with pytest.raises(AttributeError, match="sample"):
        _abi.FpsDesc(sample=7)
