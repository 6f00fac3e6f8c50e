"""Trains a small sparse U-Net to tell a ball from the floor under it, in made-up scans.

    python examples/train_unet.py
    torchrun --standalone --nproc-per-node=2 examples/train_unet.py

Without a GPU, set JIT3D_BACKEND=host and pass --steps=12 --points=150 --width=8.
"""

import argparse
import os

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

import jit3d.spconv.pytorch as spconv
from jit3d.spconv.pytorch.utils import PointToVoxel

BATCH = 2
Voxels = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # features, indices and labels


class Scans(Dataset[Voxels]):
    """Points in the unit cube, with their label as a fourth column. Data-loader workers voxelize them."""

    def __init__(self, points: int) -> None:
        self.points = points
        voxel_size = 1 / round(points**0.5)
        self.voxelizer = PointToVoxel([voxel_size] * 3, [0, 0, 0, 1, 1, 1], 4, points, max_num_points_per_voxel=1)

    def __getitem__(self, seed: int) -> Voxels:
        generator = torch.Generator().manual_seed(seed)
        count, centre = self.points // 2, 0.3 + 0.4 * torch.rand(3, generator=generator)
        floor = torch.rand(count, 3, generator=generator) * torch.tensor([1, 1, 0.02]) + torch.tensor([0, 0, 0.1])
        ball = centre + 0.2 * nn.functional.normalize(torch.randn(count, 3, generator=generator))
        points = torch.cat([nn.functional.pad(part, (0, 1), value=label) for label, part in enumerate([floor, ball])])
        voxels, indices, _ = self.voxelizer(points)
        return voxels[:, 0, :3] - 0.5, indices, voxels[:, 0, 3].long()


def collate(scans: list[Voxels]) -> Voxels:
    features, indices, labels = zip(*scans, strict=True)
    numbered = [nn.functional.pad(sites, (1, 0), value=sample) for sample, sites in enumerate(indices)]
    return torch.cat(features), torch.cat(numbered), torch.cat(labels)


def block(convolution: spconv.conv.SparseConvolution) -> spconv.SparseSequential:
    return spconv.SparseSequential(convolution, nn.BatchNorm1d(convolution.out_channels), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = spconv.SparseSequential(
            nn.Linear(3, width), block(spconv.SubMConv3d(width, width, 3, bias=False, indice_key="fine"))
        )
        self.detour = spconv.SparseSequential(
            block(spconv.SparseConv3d(width, width, 3, stride=2, padding=1, bias=False, indice_key="down")),
            block(spconv.SubMConv3d(width, width, 3, bias=False, indice_key="coarse")),
            block(spconv.SparseInverseConv3d(width, width, 3, bias=False, indice_key="down")),
        )
        self.head = spconv.SparseSequential(
            block(spconv.SubMConv3d(width, width, 3, bias=False, indice_key="fine")), spconv.SubMConv3d(width, 2, 1)
        )

    def forward(self, x: spconv.SparseConvTensor) -> torch.Tensor:
        skip = self.stem(x)
        scores: spconv.SparseConvTensor = self.head(self.detour(skip) + skip)
        return scores.features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--points", type=int, default=10000, help="in each scan")
    parser.add_argument("--width", type=int, default=32, help="the channels of each layer")
    options = parser.parse_args()

    rank, ranks, gpus = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1")), torch.cuda.device_count()
    device = torch.device("cuda", int(os.getenv("LOCAL_RANK", "0")) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    torch.manual_seed(0)
    network: nn.Module = UNet(options.width).to(device)
    if ranks > 1:
        has_own_gpu = gpus >= int(os.environ["LOCAL_WORLD_SIZE"])  # NCCL refuses ranks that share one
        distributed.init_process_group("nccl" if has_own_gpu else "gloo")
        network = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)

    scans, seeds = Scans(options.points), range(rank, options.steps * BATCH * ranks, ranks)
    loader = DataLoader(scans, BATCH, sampler=seeds, num_workers=1, collate_fn=collate)
    for step, batch in enumerate(loader, 1):
        features, indices, labels = (part.to(device) for part in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=gpus > 0):
            scores = network(spconv.SparseConvTensor(features, indices, scans.voxelizer.grid_size, BATCH))
            loss = nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step in (1, options.steps) or step % 10 == 0):
            print(f"step {step}: loss {loss.item():.4f}", flush=True)

    checksum = sum(parameter.double().sum().item() for parameter in network.parameters())
    print(
        f"rank {rank}: weights have checksum {checksum:.9f}\n", end="", flush=True
    )  # one write, as ranks share stdout
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
