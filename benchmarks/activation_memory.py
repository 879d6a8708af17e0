"""Peak memory and time of one training pass, with and without gradient checkpointing.

python benchmarks/activation_memory.py --model d7 --side 1536 --batch 1
"""

import argparse
import time
from collections.abc import Callable

import torch

from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.models.detector import Targets
from roaddet.models.devices import choose_device
from roaddet.models.factory import build_detector
from roaddet.models.recomputation import recompute_in_backward
from roaddet.training.memory import measure_activations
from roaddet.training.precision import autocast, choose_precision


def peak_bytes(work: Callable[[], None], device: torch.device) -> int:
    """The most that `work` holds at once, by the allocator's own record."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="d7")
    parser.add_argument("--side", type=int, default=1536)
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()

    device = choose_device("auto")
    dtype = choose_precision("auto", device)
    metadata = ModelMetadata(
        architecture=options.model,
        classes=("D00", "D10", "D20", "D40"),
        image_size=options.side,
        mean=(0.5, 0.5, 0.5),
        std=(0.25, 0.25, 0.25),
        anchors=AnchorShapes(ratios=((1.0, 1.0),) * 8, scale=4),
    )
    detector = build_detector(metadata).place_on(device)
    images = torch.randint(256, (options.batch, options.side, options.side, 3), device=device)
    first = torch.zeros(1, dtype=torch.int64, device=device)
    targets = Targets(torch.tensor([[20.0, 40, 100, 70]], device=device), first, first)

    def one_pass() -> None:
        with autocast(device, dtype):
            outputs = detector(images)
        sum(detector.loss(outputs, targets).terms.values()).backward()
        torch.get_device_module(device).synchronize()

    estimate = measure_activations(detector, detector.segments(), images, dtype)
    peaks = []
    for name, estimated in (("plain", estimate.plain), ("checkpointed", estimate.checkpointed)):
        one_pass()  # loads kernels and allocates the gradients, which are not activations
        started = time.perf_counter()
        one_pass()
        seconds = time.perf_counter() - started
        peaks.append(peak_bytes(one_pass, device))
        print(f"{name}: {peaks[-1] / 2**30:.2f} GiB (estimated {estimated / 2**30:.2f}), {seconds:.2f} s")
        for segment in detector.segments():
            recompute_in_backward(segment)
    print(f"{peaks[0] / peaks[1]:.1f} times less on {device} in {dtype}")


if __name__ == "__main__":
    main()
