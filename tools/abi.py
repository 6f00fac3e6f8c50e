"""Compares the library's binary interface with a recorded list, or records it.

    abi.py check|record LIBRARY HEADER LIST

Functions are the library's exported symbols as the headers declare them. Layouts and enum values come from the debug
information of the headers alone.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Interface = dict[str, str]  # such as "field j3d_sizes.max" to "int64_t at 8"

PREAMBLE = "# The binary interface of libjit3d on 64-bit Linux. `make abi` writes it, and `make check-abi` compares.\n"
CHANGES_EACH_RELEASE = ("J3D_VERSION", "J3D_VERSION_NUMBER")


def output(*command: str | Path) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def compile_header(header: Path, *options: str) -> str:
    return output(*shlex.split(os.environ.get("CC", "cc")), "-x", "c", "-I", header.parents[1], *options, header)


@dataclass
class Entry:
    """A node of DWARF's tree."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)
    type: "Entry | None" = None

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")

    def number(self, attribute: str) -> int:
        return int(self.attributes.get(attribute, "0"), 0)


def debug_entries(header: Path) -> list[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        compile_header(header, "-c", "-g", "-fno-eliminate-unused-debug-types", "-o", f"{folder}/headers.o")
        dump = output("readelf", "--debug-dump=info", f"{folder}/headers.o")
    entries: dict[int, Entry] = {}
    path: list[Entry] = []
    for line in dump.splitlines():
        if start := re.match(r" <(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)", line):
            entry = entries[int(start[2], 16)] = Entry(start[3])
            path[int(start[1]) :] = [entry]
            if len(path) > 1:
                path[-2].children.append(entry)
        elif attribute := re.match(r" +<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(.*)", line):
            path[-1].attributes[attribute[1]] = attribute[2].strip()
    for entry in entries.values():
        if reference := entry.attributes.get("type"):
            entry.type = entries[int(reference.strip("<>"), 16)]
    return path[0].children


def spell(entry: Entry | None) -> str:
    """A type, with each qualifier after what it applies to."""
    if entry is None:
        return "void"
    if entry.name:
        return entry.name
    inner = spell(entry.type)
    match entry.tag:
        case "pointer_type":
            return f"{inner} *"
        case "const_type" | "volatile_type" | "restrict_type":
            return f"{inner} {entry.tag.removesuffix('_type')}"
        case "array_type":
            return inner + "".join(f"[{a.number('count') or a.number('upper_bound') + 1}]" for a in entry.children)
        case "subroutine_type":
            return f"{inner} ({', '.join(spell(parameter.type) for parameter in entry.children)})"
    raise ValueError(f"the headers have a nameless {entry.tag}; give it a tag")


def types(header: Path) -> Iterator[tuple[str, str]]:
    for entry in debug_entries(header):
        if entry.tag == "enumeration_type":
            for value in entry.children:
                if value.name.startswith("J3D_"):
                    yield f"constant {value.name}", f"{value.number('const_value')} in {entry.name or 'an enum'}"
        elif not entry.name.startswith("j3d_") or "declaration" in entry.attributes:
            continue
        elif entry.tag == "typedef":
            yield f"type {entry.name}", spell(entry.type)
        else:
            yield f"struct {entry.name}", f"{entry.number('byte_size')} bytes"
            for member in entry.children:
                if "bit_size" in member.attributes:
                    raise ValueError(f"{entry.name}.{member.name} is a bit field, whose layout is the compiler's own")
                offset = member.number("data_member_location")
                yield f"field {entry.name}.{member.name}", f"{spell(member.type)} at {offset}"


def functions(library: Path, header: Path) -> Iterator[tuple[str, str]]:
    """Parameters keep their names, or swapping two of one type would go unseen."""
    text = " ".join(compile_header(header, "-E", "-P").split())
    declared = re.findall(r'visibility\("default"\)\)\) ([^;(]*?)(\w+)(\([^;]*\));', text)
    signatures = {name: result + parameters.replace("( ", "(") for result, name, parameters in declared}
    exported = {line.split()[-1] for line in output("nm", "--dynamic", "--defined-only", library).splitlines()}
    for name in sorted(exported | signatures.keys()):
        remark = "" if name in exported else ", not exported"  # such as what a plugin defines
        yield f"function {name}", signatures.get(name, "not in the headers") + remark


def macros(header: Path) -> Iterator[tuple[str, str]]:
    for name, body in sorted(
        re.findall(r"^#define (J3D_\w+) ?(.*)", compile_header(header, "-E", "-dM"), re.MULTILINE)
    ):
        if name not in CHANGES_EACH_RELEASE and not name.endswith("_CALL_INIT"):  # which grows with its struct
            yield f"macro {name}", body


def describe(library: Path, header: Path) -> Interface:
    return dict([*functions(library, header), *macros(header), *types(header)])


def read(path: Path) -> Interface:
    lines = path.read_text().splitlines() if path.exists() else []
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines if line[:1] not in "#")}


def objection(key: str, old: Interface, new: Interface) -> str:
    """Why programs built for `old` mind this difference, or nothing if they do not."""
    if key not in new:
        return "is gone"
    kind, name = key.split()
    struct = name.partition(".")[0]
    old_bytes = int(old.get(f"struct {struct}", "0").split()[0])
    is_sized = old.get(f"field {struct}.size") == "size_t at 0" or old.get(f"field {struct}.head") == "j3d_call at 0"
    if key in old:
        grew = kind == "struct" and is_sized and int(new[key].split()[0]) > old_bytes
        return "" if grew else f"was `{old[key]}` and is `{new[key]}`"
    if kind != "field" or not old_bytes:
        return ""
    if not is_sized:
        return "is new in a struct that does not begin with `size`"
    if int(new[key].split()[-1]) < old_bytes:
        return f"is new within the first {old_bytes} bytes, where old callers leave other fields or padding"
    return ""


def report(old: Interface, new: Interface) -> int:
    """Prints the differences, and gives the number of breaks."""
    differences = {key: objection(key, old, new) for key in old | new if old.get(key) != new.get(key)}
    for key, why in sorted(differences.items(), key=lambda difference: bool(difference[1])):
        print(f"BREAK     {key} {why}" if why else f"addition  {key}: {new[key]}")
    return sum(map(bool, differences.values()))


def main() -> int:
    if len(sys.argv) != 5 or sys.argv[1] not in ("check", "record"):
        sys.exit(__doc__)
    library, header, listing = map(Path, sys.argv[2:])
    old, new = read(listing), describe(library, header)
    breaks = report(old, new) if old else 0
    if sys.argv[1] == "record":
        listing.write_text(PREAMBLE + "".join(f"{key}: {value}".rstrip() + "\n" for key, value in new.items()))
    elif breaks:
        print(f"This breaks programs built against {listing}. Undo each BREAK, unless it only renames a parameter.")
        return 1
    elif old != new:
        print(f"Nothing breaks, but {listing} must list the additions: run `make abi`.")
        return 1
    print(f"{listing} has all {len(new)} parts of the interface")
    return 0


if __name__ == "__main__":
    sys.exit(main())
