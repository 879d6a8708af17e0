"""Ultralytics, which is AGPL and so runs in an environment and a process of its own, offline."""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from matplotlib import font_manager

from benchmarks.harness import CLASSES, Bench
from roaddet.core.files import read_text
from roaddet.core.labelled import Detections
from roaddet.core.resources import usable_cores
from roaddet.data.dataset import Dataset
from roaddet.data.writing import write_dataset
from roaddet.formats import detections_jsonl


def train_and_detect(bench: Bench, set_up: str, minutes: float, side: int) -> tuple[list[Detections], float]:
    """Train Ultralytics for `minutes`, and return its detections on the validation images and its epochs."""
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    _write_data(bench, folder)
    run_ultralytics(bench, folder, "ultralytics_run.py", folder, set_up, minutes, side)
    path = folder / "detections.jsonl"
    by_name = {line.image: line.found for line in detections_jsonl.read(path, Detections)}
    detections = [by_name[record.path.name].with_classes(CLASSES) for record in bench.records("val")]
    return detections, float(read_text(folder / "epochs.txt"))


def run_ultralytics(bench: Bench, folder: Path, script: str, *arguments: object) -> None:
    environment = {"OMP_NUM_THREADS": str(usable_cores()), **os.environ, "OPENVINO_TELEMETRY_OPTOUT": "1"}
    environment |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    if not (folder / "Ultralytics").exists():  # it would download this font
        (folder / "Ultralytics").mkdir()
        (folder / "Ultralytics/Arial.ttf").symlink_to(font_manager.findfont("DejaVu Sans"))
    command = [bench.ultralytics_python, "-P", Path(__file__).with_name(script), *map(str, arguments)]
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"Ultralytics failed:\n{process.stderr[-3000:]}")


def _write_data(bench: Bench, folder: Path) -> None:
    records = [
        replace(r, name=f"{part}/{r.path.name}") for part in ("train", "val") for r in bench.records(part)
    ]
    write_dataset(Dataset(bench.data, records, CLASSES), folder, "yolo", lambda: None)
