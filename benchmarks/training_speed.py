"""Images a second of D0's training step, beside stock effdet with each choice of its flags.

A step is the forward pass, target assignment, the loss, the backward pass, AdamW and the moving average,
on one synthetic batch. Each contender runs in a process of its own, since roaddet tunes the allocator.

python benchmarks/training_speed.py --side 512 --batch 8
"""

import argparse
import itertools
import multiprocessing
import time
from collections.abc import Callable

import effdet
import torch
from timm.utils import ModelEmaV3

from roaddet.core.allocator import keep_freed_memory
from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.models.detector import Targets
from roaddet.models.devices import choose_device
from roaddet.models.factory import build_detector
from roaddet.training.learner import Learner
from roaddet.training.precision import autocast, choose_precision
from roaddet.training.team import Team

RATIOS = ((0.6, 1.6), (0.8, 1.2), (1, 1), (1.2, 0.8), (1.5, 0.7), (1.9, 0.5), (2.5, 0.4))
BOXES = torch.tensor([[20.0, 40, 100, 70], [60, 10, 90, 120], [5, 80, 120, 125]])
DEVICE = choose_device("auto")
WARM_UP_STEPS, TIMED_STEPS = (10, 20) if DEVICE.type == "cuda" else (3, 4)


def images_a_second(step: Callable[[], object], batch: int) -> float:
    for number in range(WARM_UP_STEPS + TIMED_STEPS):
        if number == WARM_UP_STEPS:
            started = time.perf_counter()
        step()
        torch.get_device_module(DEVICE).synchronize()
    return TIMED_STEPS * batch / (time.perf_counter() - started)


def time_roaddet(side: int, batch: int) -> float:
    keep_freed_memory()
    anchors = AnchorShapes(ratios=RATIOS, scale=3)
    metadata = ModelMetadata(
        architecture="d0",
        classes=tuple("abcd"),
        image_size=side,
        mean=(0.5,) * 3,
        std=(0.25,) * 3,
        anchors=anchors,
    )
    detector = build_detector(metadata).place_on(DEVICE)
    learner = Learner(
        detector, torch.optim.AdamW(detector.parameters(), fused=True), 0.9998, 10, Team(DEVICE)
    )
    images = torch.randint(256, (batch, side, side, 3), dtype=torch.uint8, device=DEVICE)
    owners = torch.arange(batch, device=DEVICE).repeat_interleave(len(BOXES))
    targets = Targets(BOXES.repeat(batch, 1).to(DEVICE), owners % 4, owners)

    def loss_of(model, _):
        with autocast(DEVICE, choose_precision("auto", DEVICE)):
            outputs = model(images)
        return model.loss(outputs, targets)

    return images_a_second(lambda: learner.update([None], loss_of, lr=1e-4), batch)


def time_effdet(side: int, batch: int, bf16: bool, channels_last: bool) -> float:
    config = effdet.get_efficientdet_config("tf_efficientdet_d0")
    config.update(
        image_size=(side, side), num_classes=4, aspect_ratios=RATIOS, anchor_scale=3.0, backbone_args={}
    )
    layout = torch.channels_last if channels_last else torch.contiguous_format
    bench = effdet.DetBenchTrain(effdet.EfficientDet(config, pretrained_backbone=False))
    bench.to(DEVICE, memory_format=layout)
    optimizer, average = torch.optim.AdamW(bench.parameters(), 1e-4), ModelEmaV3(bench)
    images = torch.randn(batch, 3, side, side, device=DEVICE).to(memory_format=layout)
    targets = {
        "bbox": BOXES.expand(batch, -1, -1).to(DEVICE),
        "cls": torch.ones(batch, len(BOXES), device=DEVICE),
    }

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
            loss = bench(images, targets)["loss"]
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(bench.parameters(), 10)
        optimizer.step()
        average.update(bench)

    return images_a_second(step, batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ours = pool.apply(time_roaddet, (options.side, options.batch))
        print(f"roaddet: {ours:.2f}")
        for bf16, channels_last in itertools.product([False, True], repeat=2):
            theirs = pool.apply(time_effdet, (options.side, options.batch, bf16, channels_last))
            print(
                f"effdet, {bf16=}, {channels_last=}: {theirs:.2f} (roaddet is {ours / theirs:.1f} times that)"
            )


if __name__ == "__main__":
    main()
