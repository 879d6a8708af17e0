"""`python -m benchmarks.peers.effdet_predict FLAGS DEVICE IMAGES OUT`: effdet's D0 at 512 px."""

import sys
from pathlib import Path

from benchmarks.peers.stock_effdet import Flags, StockEfficientDet
from roaddet.core.labelled import Record
from roaddet.formats.detections_jsonl import detection_fields, format_line


def main(flags: str, device: str, images: str, out: str) -> None:
    paths = sorted(Path(images).iterdir())
    records = [Record.from_names([], [], name=path.name, path=path, width=0, height=0) for path in paths]
    model = StockEfficientDet("d0", 512, Flags("bf16" in flags, "channels-last" in flags), device)
    # On a CPU, a batch outgrows the cache and is half as fast.
    detections = model.detect(records, batch_size=1 if device == "cpu" else 32)
    lines = (
        format_line(r.name, None, detection_fields(found))
        for r, found in zip(records, detections, strict=True)
    )
    Path(out).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
