"""Peak memory and time of one training pass of D7, with and without gradient checkpointing."""

import torch

from benchmarks.harness import Bench, Table, in_fresh_process, metadata_for, seconds_of
from roaddet.engine.performance.memory import measure_activations
from roaddet.engine.performance.precision import autocast, choose_precision
from roaddet.models.contract import Targets
from roaddet.models.factory import build_detector
from roaddet.models.layers.gradient_checkpointing import enable_checkpointing


def measure(bench: Bench) -> Table:
    return in_fresh_process(_measure, torch.device(bench.device))


def _measure(device: torch.device) -> Table:
    dtype = choose_precision("auto", device)
    detector = build_detector(metadata_for("d7")).place_on(device)
    images = torch.randint(256, (1, *detector.metadata.image_size, 3), device=device)
    first = torch.zeros(1, dtype=torch.int64, device=device)
    targets = Targets(torch.tensor([[20.0, 40, 100, 70]], device=device), first, first)

    def one_pass() -> None:
        with autocast(device, dtype):
            outputs = detector(images)
        sum(detector.loss(outputs, targets).terms.values()).backward()
        torch.get_device_module(device).synchronize()

    estimate = measure_activations(detector, detector.blocks(), images, dtype)
    table = Table("Gradient checkpointing", "Peak", "roaddet's estimate", "Time")
    for name, estimated in (("Off", estimate.plain), ("On", estimate.checkpointed)):
        # The first pass loads kernels and allocates the gradients, which are not activations.
        _, seconds = seconds_of(one_pass, 2)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        one_pass()
        peak = torch.cuda.max_memory_allocated() - before
        table.add(name, f"{peak / 2**30:.2f} GiB", f"{estimated / 2**30:.2f} GiB", f"{seconds:.2f} s")
        for block in detector.blocks():
            enable_checkpointing(block)
    return table
