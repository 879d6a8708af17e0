"""The archives that write_files.py made, and comparisons with the outputs recorded in them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import roaddet

HERE = Path(__file__).parent
PICTURE = "picture.png"
# The recorded values are float32 results of one CPU, and others round differently.
SCORE_TOLERANCE, PIXEL_TOLERANCE = 5e-4, 0.1


def cases(kind, quick=None):
    """Return a `(release, record)` parameter for each record of a kind. Those not in `quick` are slow."""
    parameters = []
    for index in sorted(HERE.glob("*.txt")):
        for part in index.read_text().split():
            if part.startswith(f"{kind}/"):
                name = part.removeprefix(f"{kind}/")
                marks = [] if quick is None or name in quick else [pytest.mark.slow]
                parameters.append(pytest.param(index.stem, part, id=f"{index.stem}-{name}", marks=marks))
    return pytest.mark.parametrize(("release", "record"), parameters, indirect=True)


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_keeps(actual, recorded, tolerance=1e-9):
    """Assert that every recorded value is still there. A later release may add keys."""
    if isinstance(recorded, dict):
        assert recorded.keys() <= actual.keys()
        for key, value in recorded.items():
            assert_keeps(actual[key], value, tolerance)
    elif isinstance(recorded, list):
        for own, value in zip(actual, recorded, strict=True):
            assert_keeps(own, value, tolerance)
    else:
        assert actual == pytest.approx(recorded, abs=tolerance)


def assert_same_detections(actual, recorded, looseness=1):
    """Compare rows of class, box and score. Near ties may swap places in NMS, so a tenth may differ."""
    missing = [
        (name, box, score)
        for name, box, score in recorded
        if not any(
            own[0] == name
            and np.abs(np.subtract(own[1], box)).max() <= PIXEL_TOLERANCE * looseness
            and abs(own[2] - score) <= SCORE_TOLERANCE * looseness
            for own in actual
        )
    ]
    allowed = len(recorded) // 10
    assert len(missing) <= allowed, f"{len(missing)} of {len(recorded)} are missing; the best is {actual[:1]}"
    assert abs(len(actual) - len(recorded)) <= allowed


def assert_same_outputs(weights, recorded, picture=PICTURE, looseness=1):
    """Open `weights`, compare its predictions on the picture with the release's own, and return the model."""
    model = roaddet.load(weights, device="cpu")
    assert list(model.classes) == recorded["classes"]
    if "probabilities" in recorded:
        probabilities = model.predict(picture).probabilities.tolist()
        assert probabilities == pytest.approx(recorded["probabilities"], abs=SCORE_TOLERANCE * looseness)
    else:
        found = model.predict(picture, threshold=0.001)
        rows = list(zip(found.names, found.boxes.tolist(), found.scores.tolist(), strict=True))
        assert_same_detections(rows, recorded["detections"], looseness)
    return model


def assert_opens_whole(record):
    model = assert_same_outputs(record["weights"], record["outputs"])
    assert_keeps(json.loads(model.metadata.model_dump_json()), record["metadata"])
    for picture, outputs in record.get("other_outputs", {}).items():
        assert_same_outputs(record["weights"], outputs, picture)
    if "thresholds" in record["outputs"]:
        assert model.thresholds() == record["outputs"]["thresholds"]
