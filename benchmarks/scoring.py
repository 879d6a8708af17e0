"""`roaddet.evaluate` (AP and F1, by class and country) beside two COCO scorers (AP alone)."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.harness import Bench, Table, in_fresh_process, seconds_of
from roaddet import evaluate
from roaddet.core.files import read_json


def synthetic_results(labels: dict[str, Any], per_image: int) -> list[dict[str, Any]]:
    """Each true box, shaken, among random ones."""
    rng = np.random.default_rng(0)
    results = []
    for image in labels["images"]:
        truths = [truth for truth in labels["annotations"] if truth["image_id"] == image["id"]]
        boxes, classes = rng.uniform(10, 300, (per_image, 4)), rng.integers(1, 5, per_image)
        for index, truth in enumerate(truths):
            boxes[index], classes[index] = truth["bbox"] * rng.uniform(0.95, 1.05, 4), truth["category_id"]
        results += [
            {"image_id": image["id"], "category_id": label, "bbox": box, "score": round(rng.random(), 5)}
            for box, label in zip(boxes.round(2).tolist(), classes.tolist(), strict=True)
        ]
    return results


def _average_precision(coco: Any, evaluator: Any, labels: Path, results: Path) -> float:
    truth = coco(str(labels))
    evaluation = evaluator(truth, truth.loadRes(str(results)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def _time(scorer: str, labels: Path, results: Path) -> tuple[float, float]:
    """The best of five times, reading included, and the AP."""
    keys = {"truth": labels, "predictions": results, "out": results.parent / "scores", "overwrite": True}
    score = {
        "roaddet": lambda: evaluate(**keys, report=False).metrics["AP"],
        "hotcoco": lambda: _average_precision(hotcoco.COCO, hotcoco.COCOeval, labels, results),
        "pycocotools": lambda: _average_precision(COCO, COCOeval, labels, results),
    }[scorer]
    with contextlib.redirect_stdout(io.StringIO()):
        return min(seconds_of(score, 5)), score()


def measure(bench: Bench) -> Table:
    content = {"info": {}} | read_json(bench.data / "labels/rdd2020_val_coco.json")
    labels, results = bench.scratch / "labels.json", bench.scratch / "results.json"
    labels.write_text(json.dumps(content))
    results.write_text(json.dumps(synthetic_results(content, per_image=100)))
    table = Table("Scorer", "Seconds", "roaddet's ratio", "AP")
    ours, average_precision = in_fresh_process(_time, "roaddet", labels, results)
    table.add("roaddet", f"**{ours:.2f}**", "", f"{average_precision:.6f}")
    for scorer in ("hotcoco", "pycocotools"):
        theirs, average_precision = in_fresh_process(_time, scorer, labels, results)
        table.add(scorer, f"{theirs:.2f}", f"{theirs / ours:.1f}", f"{average_precision:.6f}")
    return table
