"""What models.py runs in each of its processes."""

import gc
import hashlib
import math
import os
from pathlib import Path
from typing import Any

import torch
from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from backbones import Batch
from spconv_peers import DEVICE, relative_error
from workloads import WORKLOADS, features_of, in_f32, make_batches, median_microseconds, wall_microseconds

Report = dict[str, Any]

PACKAGE = os.environ.get("SPARSE_PACKAGE", "jit3d.spconv.pytorch")
CLASSES, LOSS_SCALE, BEV_STRIDE = 20, 1024, 8
# Of outputs and gradients. Rounding flips some of the ReLUs, and each flip changes a gradient by far more than it.
TOLERANCES = {"amp": (2e-2, 2e-1), "f32": (1e-4, 1e-2), "eval": (2e-2, 0)}


class Job:
    """A model with seeded weights, which are the same from every package, and its step."""

    def __init__(self, name: str, kind: str, is_reference: bool = False) -> None:
        self.trains, self.is_mixed = kind != "eval", kind == "amp" and not is_reference
        self.model = WORKLOADS[name].model()
        random = torch.Generator().manual_seed(0)
        for _, parameter in sorted(self.model.named_parameters()):
            if parameter.ndim > 1:
                parameter.data.normal_(0, math.sqrt(2 / parameter[0].numel()), generator=random)
            else:
                parameter.data.uniform_(0.5, 1, generator=random)
        self.model.to(DEVICE, torch.float32 if self.trains or is_reference else torch.float16).train(self.trains)
        if PACKAGE.startswith("jit3d"):
            import jit3d

            jit3d.fuse(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-2 / LOSS_SCALE, momentum=0.9)
        self.upstream: torch.Tensor | None = None

    def _upstream_like(self, output: torch.Tensor) -> torch.Tensor:
        if self.upstream is None:
            wave = torch.arange(output.numel(), device=DEVICE).remainder(251).sin().view(output.shape)
            self.upstream = (wave / 8).to(output.dtype)
        return self.upstream

    def step(self, batch: Batch) -> torch.Tensor:
        """A detector's loss is its output's product with a fixed gradient."""
        if not self.trains:
            with torch.no_grad():
                return torch.detach(self.model(batch))
        self.optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.float16, enabled=self.is_mixed):
            output = self.model(batch)
            loss = torch.nn.functional.cross_entropy(output, batch["labels"]) if "labels" in batch else None
        torch.autograd.backward(*(output, self._upstream_like(output)) if loss is None else [loss * LOSS_SCALE])
        self.optimizer.step()
        return torch.detach(output)

    def learn(self, batch: Batch) -> float:
        """A step on a loss that has a floor, so that a long run settles. It gives that loss."""
        self.optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.float16, enabled=self.is_mixed):
            loss = torch.nn.functional.cross_entropy(*_scores_and_labels(self.model(batch), batch))
        torch.autograd.backward(loss * LOSS_SCALE)
        self.optimizer.step()
        return loss.item()

    def results(self, output: torch.Tensor) -> list[torch.Tensor]:
        gradients = [p.grad.flatten() for _, p in sorted(self.model.named_parameters()) if p.grad is not None]
        return [output, torch.cat(gradients)] if self.trains else [output]


def _scores_and_labels(output: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """A detector classifies the occupied cells of its bird's-eye view, by the logarithm of their count of voxels."""
    if "labels" in batch:
        return output, batch["labels"]
    sample, _, y, x = batch["voxel_coords"].long().T
    cells, counts = torch.stack([sample, y // BEV_STRIDE, x // BEV_STRIDE]).unique(dim=1, return_counts=True)
    return output[cells[0], :, :, cells[1], cells[2]].flatten(1), counts.log2().long()


def batches_of(name: str, kind: str, data: Path, **options: int) -> list[Batch]:
    """A site's class is its height."""
    batches = make_batches(WORKLOADS[name], data, kind != "eval", **options)
    for batch in batches:
        if "grid_coord" in batch:
            batch["labels"] = batch["grid_coord"][:, 2] // 4 % CLASSES
    return batches


def _file_of(folder: Path, name: str, kind: str) -> Path:
    return folder / f"{name}-{'eval' if kind == 'eval' else 'training'}.pt"


def save_results(jobs: list[list[str]], data: Path, folder: Path) -> None:
    for name, kind in jobs:
        if not _file_of(folder, name, kind).exists():
            job, (batch,) = Job(name, kind, is_reference=True), batches_of(name, kind, data, count=1)
            torch.save(job.results(job.step(in_f32(batch))), _file_of(folder, name, kind))


def _first_step(job: Job, batch: Batch, kind: str, expected: Path) -> tuple[float, Report]:
    outputs: list[torch.Tensor] = []
    microseconds = wall_microseconds(lambda batch: outputs.append(job.step(batch)), batch)
    pairs = zip(job.results(outputs[0]), torch.load(expected), strict=True)
    errors = [relative_error(result, exact.double()) for result, exact in pairs]
    is_right = all(error < most for error, most in zip(errors, TOLERANCES[kind], strict=False))
    named = dict(zip(("output_error", "gradient_error"), errors, strict=False))
    return microseconds, {"checked": is_right, **named, "package": PACKAGE, "device": torch.cuda.get_device_name()}


def time_first(name: str, kind: str, data: Path, expected: Path) -> Report:
    job, (batch,) = Job(name, kind), batches_of(name, kind, data, count=1)
    microseconds, check = _first_step(job, batch, kind, _file_of(expected, name, kind))
    return {"us": microseconds, **check}


def _profile(job: Job, batch: Batch) -> Report:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        wall_microseconds(job.step, batch)
    work = [event for event in profiler.events() if event.device_type == DeviceType.CUDA]
    return {
        "launches": len(work),
        "kernel_us": round(sum(event.device_time for event in work)),
        "waits": sum("DtoH" in event.name or event.name == "reach_number" for event in work),
    }


def time_steps(name: str, kind: str, data: Path, expected: Path) -> Report:
    job, batches = Job(name, kind), batches_of(name, kind, data)
    _, check = _first_step(job, batches[0], kind, _file_of(expected, name, kind))
    slowest = max(wall_microseconds(job.step, batch) for batch in batches[1:])
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    report: Report = {"us": median_microseconds(job.step, batches), "slowest_us": slowest}
    report["mib"] = round((torch.cuda.max_memory_allocated() - before) / 2**20, 1)
    rows = [len(features_of(batch)) for batch in batches]
    return report | {**_profile(job, batches[0]), "rows": [min(rows), max(rows)], **check}


def train(name: str, kind: str, data: Path, steps: int, nudge: float) -> tuple[list[float], str]:
    """Each step's loss, and a hash of the final state. Each weight first moves by up to `nudge` of itself."""
    job, batches = Job(name, kind), batches_of(name, kind, data)
    torch.manual_seed(0)
    for parameter in job.model.parameters():
        parameter.data += parameter.data * (2 * torch.rand_like(parameter) - 1) * nudge
    losses = [job.learn(batches[step % len(batches)]) for step in range(steps)]
    state = b"".join(value.cpu().numpy().tobytes() for value in job.model.state_dict().values())
    return losses, hashlib.sha256(state).hexdigest()
