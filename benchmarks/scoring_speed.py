"""`roaddet.evaluate` (AP and F1, by class and country) beside pycocotools (AP alone), files read included.

python benchmarks/scoring_speed.py $ROADDET_TEST_DATA/labels/rdd2020_val_coco.json
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from roaddet import evaluate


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


def by_pycocotools(labels: Path, results: Path) -> float:
    truth = COCO(str(labels))
    truth.dataset.setdefault("info", {})
    evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def fastest_of_three(name: str, score: Callable[[], float]) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            average_precision = score()
        times.append(time.perf_counter() - started)
    print(f"{name}: {min(times):.2f} s, AP {average_precision:.9f}")
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    labels = parser.parse_args().labels
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        results.write_text(json.dumps(synthetic_results(json.loads(labels.read_text()), per_image=100)))
        keys = {"truth": labels, "predictions": results, "out": folder, "overwrite": True}
        ours = fastest_of_three("roaddet", lambda: evaluate(**keys).metrics["AP"])
        theirs = fastest_of_three("pycocotools", lambda: by_pycocotools(labels, results))
    print(f"{theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
