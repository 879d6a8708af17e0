"""One rank of test_team.py: `python -m tests.training.ranks FOLDER DEVICE OPTIONS RANK SIZE`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from roaddet.augment.sample import Sample
from roaddet.core.placement import Placement
from roaddet.data.reading import read_dataset
from roaddet.models.factory import build_detector
from roaddet.models.norms import freeze_norms
from roaddet.models.recomputation import recompute_in_backward
from roaddet.models.sync_norm import synchronise_norms
from roaddet.training.compilation import compile_segments
from roaddet.training.cuda_graphs import replay_as_graphs
from roaddet.training.learner import Learner
from roaddet.training.loading import BatchPlan, TrainingImages, collate
from roaddet.training.tasks import ImageTask
from roaddet.training.team import Team, join_team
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


def one_update(team, options, val):
    """With SGD at a rate of 1, the change in the weights is the gradient. A lone rank is the reference."""
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(team.rank)  # so that the leader's weights have to be adopted
    detector = build_detector(metadata(image_size=256), "focal").place_on(team.device)
    team.adopt_leaders(list(detector.parameters()))
    before = torch.cat([parameter.detach().flatten() for parameter in detector.parameters()])
    learner = Learner(detector, torch.optim.SGD(detector.parameters(), fused=True), 0.9, None, team)
    task = ImageTask(TrainingImages(None, None, BatchPlan(5, 2, 1, 0)), val, team, torch.float32)
    metrics = task.validate(learner.average)
    samples = team.share_of(five_samples())
    pieces = [collate(samples)]
    if "frozen" in options:
        freeze_norms(detector)
    if team.is_distributed:
        if "frozen" in options:
            pieces = [collate([sample]) for sample in samples]
        else:
            synchronise_norms(detector, team.device_group, compiled="plain" in options)
        if "compiled" in options:
            compile_segments(detector.segments()[:2])
        for segment in detector.segments() if "checkpointing" in options else []:
            recompute_in_backward(segment)
        if "graphs" in options:
            replay_as_graphs(detector, torch.float32)
        learner.rehearse(pieces[:1], task.loss)
    loss = learner.update(pieces, task.loss, lr=1).read()
    return {
        "loss": loss,
        "gradient": (before - torch.cat([p.detach().flatten() for p in detector.parameters()])).cpu(),
        "statistics": torch.cat([buffer.flatten().float() for buffer in detector.network.buffers()]).cpu(),
        "metrics": metrics,
    }


def run(folder, device, options, rank=0, size=0):
    placement = Placement(rank, size, rank, f"file://{folder / 'store'}")
    with join_team(placement, device) if size else nullcontext(Team(torch.device(device))) as team:
        return one_update(team, options.split("+"), read_dataset(folder / "val", CLASSES).records[:5])


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[4])
    torch.save(run(folder, sys.argv[2], sys.argv[3], rank, int(sys.argv[5])), folder / f"{rank}.pt")
