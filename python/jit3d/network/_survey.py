"""Finds out what a model's integers mean, by running it on variations of an example.

A record alone cannot tell a constant from a row count, a batch size or a number that was read from the data. So the
model also runs with fewer rows, with one more sample, on a larger grid, and with other answers to what it reads.
"""

import copy
import dis
import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from traceback import walk_tb
from types import TracebackType
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import ExportError
from ._merging import Merged
from ._parameters import Source, column
from ._paths import BATCH, GRID, INDICES, Path, Step, containers, edited, fetch, leaves, rebuild
from ._record import Reading, Record, Sites, results_in
from ._recording import Pretence, first_grid, is_users, record

Arguments = tuple[Any, ...]
Edits = dict[Path, Any]

_SHIFT = 64  # of coordinates: enough to show after several strides
_FAR = 1024  # a coordinate beyond the least grid of any model
_DEEPEST_PRETENCE = 4
_OTHER_ROWS = (1_000_003, 3, 1)  # primes, so that a reshape with them fails, and what models often treat apart


class Survey:
    def __init__(self, model: Callable[..., Any], examples: Sequence[Arguments]) -> None:
        self.model = model
        self.examples = [record(model, example) for example in examples]
        self.variations: list[Record] = []
        self.sources: dict[str, list[Source]] = {}
        """By parameter. Several must agree."""
        self._one_sample: Arguments | None = None
        self._base = base = max(self.examples, key=lambda each: sum(map(_rows_of, _inputs(each).values())))
        if not _inputs(base):
            raise ExportError("nothing that the model returns is computed from a tensor among its arguments")
        self._leaves = dict(leaves(base.arguments))
        self._sites = [each.sites for each in self.examples if each.sites]
        self.ends = _operands(base, ["row_samples"], "ends")
        self.per_sample = {path for path in self._leaves if self._is_batch(Source(path, "length"))} | self.ends
        self.single_rows = {path for path, each in _inputs(base).items() if _rows_of(each) == 1} - self.per_sample
        """Inputs whose one row serves the whole frame, such as a condition's embedding."""
        if self.single_rows == set(_inputs(base)) or (base.sites and base.sites.inputs & self.single_rows):
            raise ExportError("an example needs more than one row, to tell a row count from a constant")

        if self._sites:
            self._find_batch(self._sites[0])
            if "batch" not in self.sources and self._take_for_single_rows():
                self._find_batch(self._sites[0])
            self._find_grid(self._sites[0])
        if not self.variations:
            self.variations.append(self._record_with_fewer_rows())

    @property
    def records(self) -> list[Record]:
        return self.examples + self.variations

    def values_of(self, parameter: str) -> tuple[int, ...]:
        return tuple(int(self.sources[parameter][0].read(each.arguments)) for each in self.records)

    def fix_grid(self) -> bool:
        """Gives up following a grid among the arguments, if the examples agree on one. Tells whether it did."""
        grids = {sites.grid for sites in self._sites}
        if "extent0" not in self.sources or self.sources["extent0"][0].reads != "item" or len(grids) > 1:
            return False
        self.sources = {name: sources for name, sources in self.sources.items() if name == "batch"}
        self.variations = self.variations[:-1] or [self._record_with_fewer_rows()]
        return True

    # ---- Fewer rows ----

    def _fewer_rows(self) -> Arguments:
        """Each variation keeps another share, and inputs of one length keep the same rows."""
        lengths = {_rows_of(each) for path, each in _inputs(self._base).items() if path not in self.per_sample}
        lengths -= {0, 1}
        generator = torch.Generator().manual_seed(len(self.variations))
        share = 0.7 - 0.15 * len(self.variations)
        kept = {
            rows: torch.randperm(rows, generator=generator, device="cpu")[: max(1, int(rows * share))].sort().values
            for rows in sorted(lengths)
        }
        indices = _operands(self._base, ["index"], "indices") | _operands(self._base, ["index_select"], "index")
        indices -= {path for sites in self._sites for path in sites.inputs}

        def thin(path: Path, leaf: Any) -> Any:
            if path in self.ends and (rows := kept.get(int(leaf[-1]))) is not None:
                return torch.searchsorted(rows, leaf.cpu().long()).to(leaf)
            if path in self.per_sample or _rows_of(leaf) not in kept:
                return leaf
            leaf = leaf[kept[len(leaf)].to(leaf.device)]
            is_index = path in indices and leaf.dtype in (torch.int32, torch.int64)
            return leaf % min(map(len, kept.values())) if is_index else leaf

        return rebuild(self._base.arguments, thin)  # type: ignore[no-any-return]

    def _record_with_fewer_rows(self) -> Record:
        arguments = self._fewer_rows()
        try:
            return record(self.model, arguments)
        except Exception as error:
            users = [frame for frame in walk_tb(error.__traceback__) if is_users(frame[0])]
            place = "".join(f"{frame.f_code.co_filename}:{line}: " for frame, line in users[-1:])
            raise ExportError(
                f"{place}the model must take any number of rows, but fails when every input has fewer ({error}); "
                "let a function that calls the model supply or compute any input whose first axis is not rows"
            ) from error

    def _try(self, sources: dict[str, list[Source]], arguments: Arguments, edits: Edits) -> bool:
        """Keeps these sources if the model's sites follow them. One that fails has its sizes fixed."""
        try:
            arguments = edited(arguments, edits)
            varied = record(self.model, arguments)
        except Exception:
            return False
        if not varied.sites:
            return False
        seen = [varied.sites.batch] if "batch" in sources else list(varied.sites.grid)
        if seen != [each[0].read(arguments) for each in sources.values()]:
            return False
        self.sources |= sources
        self.variations.append(varied)
        return True

    # ---- The batch ----

    def _reads_in_all(self, source: Source, expected: Callable[[Sites], int]) -> bool:
        try:
            return all(each.sites and source.read(each.arguments) == expected(each.sites) for each in self.examples)
        except (LookupError, TypeError, ValueError, RuntimeError):  # that leaf is nothing of the kind
            return False

    def _is_batch(self, source: Source) -> bool:
        leaf = fetch(self._base.arguments, source.path)
        if source.reads == "value" and not (_is_integer(leaf) or (isinstance(leaf, torch.Tensor) and not leaf.dim())):
            return False
        if source.reads == "length" and (isinstance(leaf, str) or source.path[-1] == GRID):
            return False
        return self._reads_in_all(source, lambda sites: sites.batch)

    def _find_batch(self, sites: Sites) -> None:
        values = [source for path in self._leaves if self._is_batch(source := Source(path, "value"))]
        values.sort(key=lambda source: "batch" not in str(source.path[-1]))
        lengths = sorted(self.per_sample, key=lambda path: (path not in self.ends, path not in sites.inputs, str(path)))
        samples = self._column_of_sites(0)
        candidates = [[source for source in values if source.path[-1] == BATCH], *([each] for each in values)]
        candidates += [[Source(path, "length")] for path in lengths if path in sites.inputs]
        if samples and self._base.readings and self._is_batch(largest := samples._replace(offset=1)):
            candidates.append([largest])
        candidates += [[Source(path, "length")] for path in lengths if path not in sites.inputs]
        candidates += [[source] for source in self._lengths_of_lists() if self._is_batch(source)]

        batch = (self._base.sites or sites).batch
        columns = {(path, 0) for path in self._leaves if path[-1] == INDICES}
        columns |= {(samples.path, samples.at)} if samples else set()

        def edits(sources: list[Source], arguments: Arguments, is_single: bool) -> Edits:
            """For one sample alone, or for one more."""
            step = 1 - batch if is_single else 1
            made = {each.path: fetch(arguments, each.path) + step for each in sources if each.reads == "value"}
            lists = {each.path for each in sources if each.reads == "length"}
            for path in lists | (self.per_sample & set(_inputs(self._base))):
                leaf = fetch(arguments, path)
                made[path] = leaf[-1:] if is_single else _one_longer(leaf, path in self.ends)
            for path, index in columns:
                coords = fetch(arguments, path)
                made[path] = _with_one_sample(coords, index) if is_single else _with_new_sample(coords, index, batch)
            return made

        for sources in filter(None, candidates):
            arguments = self._fewer_rows()
            if self._try({"batch": sources}, arguments, edits(sources, arguments, is_single=False)):
                if all(each.batch > 1 for each in self._sites):
                    self._one_sample = edited(arguments, edits(sources, arguments, is_single=True))
                return

    def _take_for_single_rows(self) -> bool:
        """In a batch of one, they look like inputs with a row for each sample. Tells whether there are any."""
        inputs = self.per_sample & set(_inputs(self._base)) - self.ends - self._sites[0].inputs
        doubtful = {
            path for path in inputs if all(_rows_of(fetch(each.arguments, path)) == 1 for each in self.examples)
        }
        self.per_sample -= doubtful
        self.single_rows |= doubtful
        return bool(doubtful)

    def check_one_sample(self) -> None:
        """Models often treat it apart, if only by a squeeze(). Its sites may repeat, so only the calls are compared."""
        if self._one_sample is None:
            return
        try:
            single = record(self.model, self._one_sample)
        except Exception:  # then there is no result to differ from
            return
        try:
            Merged([self._base, single])
        except ExportError as error:
            raise ExportError(f"{error}; a batch of one sample shows this") from None

    def _lengths_of_lists(self) -> Iterator[Source]:
        """Of those that hold no input, such as each sample's metadata."""
        holders = _holders(self._base)
        for path, each in containers(self._base.arguments).items():
            if isinstance(each, list | tuple) and path not in holders and path not in self._base.unread:
                yield Source(path, "length")

    def _column_of_sites(self, index: int) -> Source | None:
        """The input's column that became this one of the first coordinates."""
        sites = self._base.sites
        if not sites or sites.coords is None:
            return None
        wanted, from_right = sites.coords[:, index].cpu(), index - sites.coords.shape[1]
        for path in sorted(sites.inputs - self.ends, key=str):
            leaf = self._leaves[path]
            width = leaf.shape[1] if leaf.dim() == 2 else int(leaf.dim() == 1)
            for at in sorted(range(width), key=lambda at: at - width != from_right):
                if len(leaf) == len(wanted) and torch.equal(column(leaf, at).cpu().to(wanted.dtype), wanted):
                    return Source(path, "largest", at)
        return None

    # ---- The grid ----

    def _find_grid(self, sites: Sites) -> None:
        axes = range(len(sites.grid))

        def is_grid(sources: Sequence[Source]) -> bool:
            return all(self._reads_in_all(sources[axis], functools.partial(_extent, axis)) for axis in axes)

        def items(path: Path) -> list[Source]:
            return [Source(path, "item", axis) for axis in axes]

        lists = [path for path, leaf in self._leaves.items() if _has_length(leaf, len(axes)) and is_grid(items(path))]
        for paths in filter(None, [[path for path in lists if path[-1] == GRID], *([path] for path in lists)]):
            arguments = self._fewer_rows()
            smallest = edited(arguments, {path: _like(fetch(arguments, path), [1] * len(axes)) for path in paths})
            least = [each if each > 1 else 0 for each in first_grid(self.model, smallest) or [0] * len(axes)]
            sources = {f"extent{axis}": [Source(path, "item", axis, 0, least[axis]) for path in paths] for axis in axes}
            if self._try(sources, arguments, {path: _larger_grid(fetch(arguments, path)) for path in paths}):
                return

        columns = [source for axis in axes if (source := self._column_of_sites(1 + axis))]
        if len(columns) == len(axes) and self._base.readings and (fit := self._fit(columns)) and is_grid(fit):
            arguments = self._fewer_rows()
            edits = _copies_of(fit, arguments)
            for axis, each in enumerate(fit):
                extent = each.read(self._base.arguments) + _SHIFT * (axis + 1) + 1
                column(edits[each.path], each.at).add_(extent - each._replace(least=0).read(arguments))
            self._try({f"extent{axis}": [each] for axis, each in enumerate(fit)}, arguments, edits)

    def _fit(self, columns: Sequence[Source]) -> list[Source] | None:
        """The margin and the least extents of a grid that is fitted to these columns, unless it is rounded."""

        def grid_at(coordinate: int) -> list[int] | None:
            edits = _copies_of(columns, self._base.arguments)
            for each in columns:
                column(edits[each.path], each.at).fill_(coordinate)
            return first_grid(self.model, edited(self._base.arguments, edits))

        far = max(each.read(self._base.arguments) for each in columns) + _FAR
        grid, least = grid_at(far), grid_at(0) or [0] * len(columns)
        if not grid or grid_at(far + 1) != [extent + 1 for extent in grid]:
            return None
        return [each._replace(offset=grid[axis] - far, least=least[axis]) for axis, each in enumerate(columns)]

    # ---- What the model reads ----

    def walked_lengths(self) -> Iterator[tuple[Path, int]]:
        """Of the lists and dictionaries in which one more entry would be one more input."""
        arguments = self._base.arguments
        for path, step in _holders(self._base).items():
            entries = fetch(arguments, path)
            if isinstance(entries, list | tuple):
                added: Step = len(entries)
                longer: Any = [*entries, entries[step]]  # type: ignore[index]
            else:
                added, longer = f"{step}+", copy.copy(entries)
                longer[added] = entries[step]
            try:
                inputs = _inputs(record(self.model, edited(arguments, {path: longer})))
            except Exception:  # the model takes no such entry
                continue
            if any(each[: len(path) + 1] == (*path, added) for each in inputs):
                yield path, len(entries)

    def check_readings(self) -> None:
        """Raises if the calls depend on a reading that is neither the batch nor the grid. A check or a log may."""
        tried = set()
        for index, reading in enumerate(self._base.readings):
            if reading.is_rows and (reading.place, reading.instruction) in tried:
                continue
            if reading.is_rows:
                tried.add((reading.place, reading.instruction))
            elif self._is_parameter(index):
                continue
            if self._matters(self._base, index, {}):
                what = "a row count" if reading.is_rows else "a value of a tensor"
                raise reading.place.error(
                    f"Python reads {what} here, and what the model does next depends on it; "
                    "a network file would keep the example's"
                )

    def _is_parameter(self, index: int) -> bool:
        """Other runs may have more readings before it, as from a loop over the samples."""
        reading = self._base.readings[index]

        def alike(readings: list[Reading]) -> list[Reading]:
            return [each for each in readings if (each.place, each.instruction) == (reading.place, reading.instruction)]

        turn = len(alike(self._base.readings[:index]))
        if any(turn >= len(alike(each.readings)) for each in self.records):
            return False
        runs = [np.ravel(alike(each.readings)[turn].value) for each in self.records]
        if any(run.shape != runs[0].shape or run.dtype.kind not in "iuf" for run in runs):
            return False
        sources = [each for first, *_ in self.sources.values() for each in (first, first._replace(least=0))]
        parameters = [np.array([source.read(each.arguments) for each in self.records]) for source in sources]
        return all(any(np.ptp(entry - values) == 0 for values in parameters) for entry in np.stack(runs, 1))

    def _matters(self, done: Record, index: int, pretence: Pretence) -> bool:
        """Another answer may lead to further readings, as in `a and b`, which are tried in their turn."""
        reading = done.readings[index]
        for alter in _alterations(reading):
            altered = {**pretence, index: alter}
            try:
                other = record(self.model, done.arguments, altered)
            except Exception as error:  # an answer that does not fit the tensors may well fail
                if reading.is_rows or isinstance(reading.value, bool) or _is_deliberate(error.__traceback__):
                    continue
                return True
            try:
                if Merged([self._base, other]).has_varying and not reading.is_rows:
                    return True
            except ExportError:
                return True
            further = range(index + 1, index + 1 + len(other.readings) - len(done.readings))
            if any(len(altered) == _DEEPEST_PRETENCE or self._matters(other, each, altered) for each in further):
                return True
        return False


def _alterations(reading: Reading) -> Iterator[Callable[[Any], Any]]:
    def each_number(alter: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return functools.partial(tree_map, alter)

    if reading.is_rows:
        yield from (functools.partial(lambda rows, _: rows, rows) for rows in _OTHER_ROWS)
    elif all(np.asarray(each).dtype == bool for each in tree_leaves(reading.value)):
        yield each_number(lambda value: value ^ True)
    else:
        yield each_number(lambda value: abs(value) * 2 + 1000)
        yield each_number(lambda value: abs(value) * -2 - 1000)
        yield each_number(lambda value: value * 0)


def _is_deliberate(traceback: TracebackType | None) -> bool:
    """Whether it ends in a `raise` or an `assert` of the user's."""
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    if not traceback or not is_users(traceback.tb_frame):
        return False
    return traceback.tb_frame.f_code.co_code[traceback.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _inputs(done: Record) -> dict[Path, torch.Tensor]:
    return {path: fetch(done.arguments, path) for result in results_in(done.results) for path in result.inputs}


def _holders(done: Record) -> dict[Path, Step]:
    """The containers that hold an input, each with the step towards one."""
    inputs = sorted(_inputs(done), key=str)
    steps = {path[:end]: path[end] for path in inputs for end in range(len(path))}
    return {path: steps[path] for path in containers(done.arguments) if path in steps}


def _operands(done: Record, ops: Sequence[str], name: str) -> set[Path]:
    """The inputs that reach this argument of any of these calls."""
    results = results_in([call.arguments[name] for call in done.calls if call.op in ops])
    return {path for result in results for path in result.inputs}


def _rows_of(leaf: Any) -> int:
    return len(leaf) if isinstance(leaf, torch.Tensor) and leaf.dim() else 0


def _extent(axis: int, sites: Sites) -> int:
    return sites.grid[axis]


def _is_integer(leaf: Any) -> bool:
    return isinstance(leaf, numbers.Integral) and not isinstance(leaf, bool)


def _has_length(leaf: Any, length: int) -> bool:
    if isinstance(leaf, torch.Tensor | np.ndarray):
        return tuple(leaf.shape) == (length,)
    return isinstance(leaf, list | tuple) and len(leaf) == length


def _copies_of(columns: Sequence[Source], arguments: Arguments) -> Edits:
    """One of each tensor that holds any of them."""
    return {path: fetch(arguments, path).clone() for path in {each.path for each in columns}}


def _larger_grid(grid: Any) -> Any:
    """Each extent changes its parity, which shows how the model rounds when it halves one."""
    return _like(grid, [2 * (each + axis) + _SHIFT // 2 + 1 - each % 2 for axis, each in enumerate(map(int, grid))])


def _like(grid: Any, extents: list[int]) -> Any:
    if isinstance(grid, torch.Tensor):
        return grid.new_tensor(extents)
    return np.array(extents) if isinstance(grid, np.ndarray) else type(grid)(extents)


def _one_longer(leaf: Any, is_ends: bool) -> Any:
    """Repeats the last entry. Of the samples' ends, it halves the last sample."""
    if not isinstance(leaf, torch.Tensor):
        return np.concatenate([leaf, leaf[-1:]]) if isinstance(leaf, np.ndarray) else leaf + leaf[-1:]
    longer = torch.cat([leaf, leaf[-1:]])
    if is_ends:
        longer[-2] = (leaf[-1] + (leaf[-2] if len(leaf) > 1 else 0)) // 2
    return longer


def _with_one_sample(coords: torch.Tensor, index: int) -> torch.Tensor:
    coords = coords.clone()
    column(coords, index).zero_()
    return coords


def _with_new_sample(coords: torch.Tensor, index: int, sample: int) -> torch.Tensor:
    """Half of the last sample's rows go to it."""
    coords = coords.clone()
    samples = column(coords, index)
    if len(samples):
        rows = (samples == samples.max()).nonzero()[:, 0]
        samples[rows[len(rows) // 2 :]] = sample
    return coords
