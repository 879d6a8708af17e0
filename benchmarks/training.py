"""Images a second of the whole training loop, loading included, on the china images."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from benchmarks.harness import RATIOS, Bench, Table, in_fresh_process, peak_gigabytes, steps_a_second
from benchmarks.peers import stock_retinanet
from benchmarks.peers.stock_effdet import Flags, StockEfficientDet
from benchmarks.runs import LoopTiming, time_loop


@dataclass(frozen=True)
class Case:
    model: str
    side: int
    batch: int
    steps: int  # timed ones
    peers: tuple[Flags, ...] = ()

    def __str__(self) -> str:
        return f"`{self.model}`, {self.side} px, batch {self.batch}"


_FASTEST = Flags(bf16=True, channels_last=True)
_ALL_FLAGS = tuple(itertools.starmap(Flags, itertools.product([True, False], repeat=2)))
CASES = {
    "cpu": (
        Case("d0", 512, 8, 5, _ALL_FLAGS),
        Case("retinanet_resnet50", 512, 4, 4, (_FASTEST, Flags())),
    ),
    "cuda": (
        Case("d0", 512, 32, 60, (_FASTEST,)),
        Case("d7", 1536, 4, 12, (_FASTEST,)),
    ),
}
_WARM_UP_STEPS = {"cpu": 3, "cuda": 5}
# Without graphs, a long run autotunes cuDNN, as effdet does. Its regularisation is left out, as in effdet's.
_LONG_RUN = "trainer.epochs=300", "model.drop_path=0", "augment.scale=[0.8,1.25]"


def measure(bench: Bench) -> Table:
    table = Table("Model", "Trained by", "Images a second", "roaddet's ratio", "Peak memory")
    for case in CASES[bench.device]:
        timing = in_fresh_process(time_roaddet, bench, case)
        ours = timing.steps_a_second * case.batch
        table.add(case, "roaddet", f"**{ours:.1f}**", "", f"{timing.gigabytes:.1f} GB")
        for flags in case.peers:
            theirs, memory = in_fresh_process(_time_peer, bench, case, flags)
            name = "torchvision" if case.model.startswith("retinanet") else "effdet"
            table.add("", f"{name}, {flags}", f"{theirs:.1f}", f"{ours / theirs:.1f}", f"{memory:.1f} GB")
    return table


def time_roaddet(bench: Bench, case: Case, *keys: str) -> LoopTiming:
    model = {"image_size": case.side, "pretrained": "none"}
    if case.model.startswith("d"):
        model["anchors"] = {"ratios": RATIOS, "scale": 3.0}
    elif case.model.startswith("retinanet"):
        model["pretrained"] = "imagenet"  # with which both freeze the stem
    return time_loop(
        bench,
        _WARM_UP_STEPS[bench.device],
        case.steps,
        f"model={case.model}",
        *(_LONG_RUN if bench.device == "cuda" else ()),
        *keys,
        model=model,
        data=bench.data_keys,
        trainer={"batch_size": case.batch},
    )


def _time_peer(bench: Bench, case: Case, flags: Flags) -> tuple[float, float]:
    records = list(bench.records("train")) * 4  # so that no epoch ends, which would restart its workers
    if case.model.startswith("retinanet"):
        steps = stock_retinanet.train(records, case.side, case.batch, flags.bf16, bench.device)
    else:
        model = StockEfficientDet(case.model, case.side, flags, bench.device)
        steps = model.train(records, case.batch, lambda: 1e-4, scale=(0.8, 1.25))
    rate = steps_a_second(_finished(steps, bench.device), _WARM_UP_STEPS[bench.device], case.steps)
    return rate * case.batch, peak_gigabytes(bench.device)


def _finished(steps: Iterator[None], device: str) -> Iterator[None]:
    """effdet's and torchvision's scripts wait for the device after each step too."""
    for _ in steps:
        yield torch.get_device_module(device).synchronize()
