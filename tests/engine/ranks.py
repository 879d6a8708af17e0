"""One rank of test_team.py: `python -m tests.engine.ranks FOLDER DEVICE OPTIONS RANK SIZE`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from timm.layers import convert_sync_batchnorm

from roaddet.augment.sample import Sample
from roaddet.core.launch_env import LaunchEnv
from roaddet.data.reading import read_dataset
from roaddet.engine.distributed.context import DistributedContext, init_distributed
from roaddet.engine.loader import BatchPlan, TrainingImages, collate
from roaddet.engine.performance.compilation import compile_blocks
from roaddet.engine.performance.cuda_graphs import capture_cuda_graphs
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.train_step import TrainStep
from roaddet.models.factory import build_detector
from roaddet.models.layers.gradient_checkpointing import enable_checkpointing
from roaddet.models.layers.norms import freeze_norms
from roaddet.tasks.contract import find_task
from tests.helpers import CLASSES, metadata


def five_samples():
    """The first rank's three have all the boxes, and the second's two have none."""
    rng = np.random.default_rng(0)
    boxes = np.array([[20.3, 30.1, 201, 55], [5.2, 9.7, 31, 120], [100.4, 60.2, 160.1, 110.7]])
    return [
        Sample(
            rng.integers(50 * (n + 1), size=(256, 256, 3), dtype=np.uint8), boxes[:count], np.arange(count)
        )
        for n, count in enumerate([3, 0, 1, 0, 2])
    ]


def one_update(dist_ctx, options, val):
    """With SGD at a rate of 1, the change in the weights is the gradient. A lone rank is the reference."""
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(dist_ctx.rank)  # so that the main rank's weights have to be adopted
    detector = build_detector(metadata(image_size=256), "focal").place_on(dist_ctx.device)
    dist_ctx.broadcast_tensors(list(detector.parameters()))
    before = torch.cat([parameter.detach().flatten() for parameter in detector.parameters()])
    train_step = TrainStep(detector, torch.optim.SGD(detector.parameters(), fused=True), 0.9, None, dist_ctx)
    task = TaskRunner(
        find_task("detection"),
        TrainingImages(None, None, BatchPlan(5, 2, 1, 0)),
        val,
        dist_ctx,
        torch.float32,
    )
    metrics = task.validate(train_step.ema)
    samples = dist_ctx.shard(five_samples())
    micro_batches = [collate(samples)]
    if "frozen" in options:
        freeze_norms(detector)
    if dist_ctx.is_distributed:
        if "frozen" in options:
            micro_batches = [collate([sample]) for sample in samples]
        else:
            convert_sync_batchnorm(detector, dist_ctx.device_group)
        if "compiled" in options:
            compile_blocks(detector.blocks()[:2])
        for block in detector.blocks() if "checkpointing" in options else []:
            enable_checkpointing(block)
        if "graphs" in options:
            capture_cuda_graphs(detector, torch.float32)
        train_step.warm_up(micro_batches[:1], task.loss)
    loss = train_step.update(micro_batches, task.loss, lr=1).read()
    return {
        "loss": loss,
        "gradient": (before - torch.cat([p.detach().flatten() for p in detector.parameters()])).cpu(),
        "statistics": torch.cat([buffer.flatten().float() for buffer in detector.network.buffers()]).cpu(),
        "metrics": metrics,
    }


def run(folder, device, options, rank=0, size=0):
    launch_env = LaunchEnv(rank, size, rank, f"file://{folder / 'store'}")
    with (
        init_distributed(launch_env, device)
        if size
        else nullcontext(DistributedContext(torch.device(device))) as dist_ctx
    ):
        return one_update(dist_ctx, options.split("+"), read_dataset(folder / "val", CLASSES).records[:5])


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[4])
    torch.save(run(folder, sys.argv[2], sys.argv[3], rank, int(sys.argv[5])), folder / f"{rank}.pt")
