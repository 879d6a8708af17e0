"""Training `roadnet_n` on ten times the images, and on frames as large as Norway's."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Table, in_fresh_process
from benchmarks.runs import LoopTiming, time_loop
from roaddet.formats import voc
from roaddet.formats.images import read_image, write_jpeg

SMALL, LARGE = (512, 512), (4040, 2035)
CASES = ((1_200, SMALL), (12_000, SMALL), (1_200, LARGE))
_DISTINCT_LARGE_FRAMES = 40
_BATCH = 16


def measure(bench: Bench) -> Table:
    table = Table("Images", "Size", "Start-up", "Images a second", "Time spent loading", "Peak memory")
    for count, size in CASES:
        timing = in_fresh_process(_time, bench, _write_data(bench, count, size))
        table.add(
            f"{count:,}",
            f"{size[0]} x {size[1]}",
            f"{timing.start_up:.1f} s",
            f"{timing.steps_a_second * _BATCH:.0f}",
            f"{timing.loading_share:.0%}",
            f"{timing.gigabytes:.1f} GB",
        )
    return table


def _time(bench: Bench, folder: Path) -> LoopTiming:
    keys = "model=roadnet_n", f"trainer.batch_size={_BATCH}"
    return time_loop(bench, 3, 50, *keys, data=bench.data_keys | {"train": folder})


def _write_data(bench: Bench, count: int, size: tuple[int, int]) -> Path:
    """Write a data set of links to the china images, or to large frames tiled from them."""
    folder = bench.scratch / f"{count}-{size[0]}"
    folder.mkdir()
    records = list(bench.records("train"))
    if size != SMALL:
        records = records[:_DISTINCT_LARGE_FRAMES]
        for index, record in enumerate(records):
            path = bench.scratch / record.path.name
            write_jpeg(path, np.tile(read_image(record.path), (4, 8, 1))[: size[1], : size[0]])
            records[index] = replace(record, path=path, width=size[0], height=size[1])
    for number in range(count):
        record = replace(records[number % len(records)], name=f"{number}.jpg")
        (folder / record.name).symlink_to(record.path)
        voc.write(folder / f"{number}.xml", record)
    return folder
