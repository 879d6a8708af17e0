"""Indexing 40,000 VOC files, and auditing the china images."""

import time
from dataclasses import replace
from pathlib import Path

import roaddet
from benchmarks.harness import Bench, Table, in_fresh_process, seconds_of
from roaddet.core.console import silenced
from roaddet.data.reading import read_dataset
from roaddet.formats import voc

_FILES = 40_000


def measure(bench: Bench) -> Table:
    records = bench.records("train")
    texts, folder = [voc.to_text(replace(record, name="a.jpg")) for record in records], bench.scratch / "voc"
    for kind in ("images", "annotations"):
        (folder / kind).mkdir(parents=True)
    for number in range(_FILES):
        (folder / f"images/{number}.jpg").symlink_to(records[number % len(records)].path)
        (folder / f"annotations/{number}.xml").write_text(texts[number % len(records)])
    time.sleep(0.1)  # files as fresh as these would not be cached

    table = Table("Work", "Seconds", "Images a second")
    for name in ("Index of 40,000 VOC files", "The same, cached"):
        seconds = in_fresh_process(_index, folder)
        table.add(name, f"{seconds:.2f}", f"{_FILES / seconds:,.0f}")
    seconds = in_fresh_process(_audit, bench)
    table.add("`audit` of `china/train`, with its page", f"{seconds:.2f}", f"{len(records) / seconds:,.0f}")
    return table


def _index(folder: Path) -> float:
    return seconds_of(lambda: read_dataset(folder), 1)[0]


def _audit(bench: Bench) -> float:
    with silenced(True):
        return seconds_of(
            lambda: roaddet.audit(source=bench.data / "china/train", out=bench.scratch / "audit"), 1
        )[0]
