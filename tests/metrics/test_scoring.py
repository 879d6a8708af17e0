import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import roaddet
from roaddet.metrics.matching import match
from roaddet.metrics.scoring import score
from tests.helpers import CLASSES, found, record, write

BOX = [0, 0, 100, 100]
AP_NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl")


def test_a_box_claims_the_best_truth_that_is_still_unclaimed():
    truth = record(("D00", BOX), ("D00", [20, 0, 120, 100]), ("D10", BOX))
    detections = found(("D00", [5, 0, 105, 100], 0.5), ("D00", BOX, 0.9), ("D00", BOX, 0.1), ("D20", BOX, 1))
    assert match(truth, detections).tolist() == [1, 0, -1, -1]


def test_an_iou_of_exactly_a_half_is_a_hit():
    assert match(record(("D00", BOX)), found(("D00", [0, 0, 100, 50], 1))).tolist() == [0]
    assert match(record(("D00", BOX)), found(("D00", [0, 0, 100, 49.9], 1))).tolist() == [-1]


def test_f1_is_pooled_and_split_by_class_and_country():
    records = [
        record(("D00", BOX), ("D10", BOX), name="Japan_1.jpg"),
        record(("D00", BOX), name="India_1.jpg"),
        record(name="India_2.jpg"),
    ]
    detections = [
        found(("D00", BOX, 0.9)),
        found(("D00", BOX, 0.8), ("D00", BOX, 0.2)),
        found(("D40", BOX, 0.7)),
    ]
    metrics = score(records, detections)
    assert (metrics["precision"], metrics["recall"], metrics["F1"]) == (2 / 4, 2 / 3, 4 / 7)
    assert [metrics["per_class"][name]["F1"] for name in CLASSES] == [4 / 5, 0, None, None]
    assert {country: figures["F1"] for country, figures in metrics["per_country"].items()} == {
        "India": 2 / 4,
        "Japan": 2 / 3,
    }
    thresholded = score(records, detections, {"D00": 0.5, "D40": 0.75})
    assert (thresholded["F1"], thresholded["AP"]) == (4 / 5, metrics["AP"])


def test_top5_is_what_the_submission_would_score():
    objects = [("D00", [100 * n, 0, 100 * n + 50, 50]) for n in range(6)]
    metrics = score([record(*objects)], [found(*((*o, 0.5) for o in objects))], year=2020)
    assert (metrics["F1"], metrics["F1_top5"]) == (1, 10 / 11)


def test_no_detections_score_zero_and_no_truth_scores_null():
    missed = score([record(("D00", BOX))], [found()])
    assert [missed[name] for name in ("AP", "AP50", "APl", "APs", "F1", "recall")] == [0, 0, 0, None, 0, 0]
    nothing = score([record()], [found(("D00", BOX, 1))])
    assert [nothing[name] for name in ("AP", "F1", "precision", "recall")] == [None] * 4


def by_pycocotools(labels, results, category=None):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | labels
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes([dict(result) for result in results]), "bbox")
        if category:
            evaluation.params.catIds = [category]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return pytest.approx([None if value < 0 else value for value in evaluation.stats[:6]], abs=1e-9)


# Few values, so that ties in score and overlap and areas on the size limits all come up.
_objects = st.tuples(
    st.integers(1, 3),
    st.integers(1, 2),
    st.tuples(*[st.sampled_from([0, 8, 16])] * 2, *[st.sampled_from([16, 32, 48, 96, 128])] * 2),
)


@given(
    st.lists(_objects, max_size=8), st.lists(st.tuples(_objects, st.integers(1, 4)), min_size=1, max_size=14)
)
def test_ap_equals_pycocotools(targets, guesses):
    def fields(image, label, box):
        return {"image_id": image, "category_id": label, "bbox": list(box)}

    def ours(_, label, box):
        return CLASSES[label - 1], [box[0], box[1], box[0] + box[2], box[1] + box[3]]

    labels = {
        "images": [{"id": n} for n in (1, 2, 3)],
        "categories": [{"id": n} for n in (1, 2, 3, 4)],
        "annotations": [
            fields(*t) | {"id": n, "area": t[2][2] * t[2][3], "iscrowd": 0} for n, t in enumerate(targets, 1)
        ],
    }
    metrics = score(
        [record(*(ours(*t) for t in targets if t[0] == n)) for n in (1, 2, 3)],
        [found(*((*ours(*g), s / 4) for g, s in guesses if g[0] == n)) for n in (1, 2, 3)],
    )
    results = [fields(*guess) | {"score": s / 4} for guess, s in guesses]
    assert [metrics[name] for name in AP_NAMES] == by_pycocotools(labels, results)


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_pycocotools_with_crowds_stated_areas_and_over_100_boxes_in_each_country(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def entry(image):
        bbox = [*rng.choice([0, 8, 16, 40], 2).tolist(), *rng.choice([16, 32, 48, 96, 128], 2).tolist()]
        return {"image_id": image, "category_id": int(rng.integers(1, 3)), "bbox": bbox}

    names = ["Japan_1.jpg", "India_1.jpg", "Japan_2.jpg", "India_2.jpg"]
    labels = {
        "images": [{"id": n, "file_name": name, "width": 200, "height": 200} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "D00"}, {"id": 2, "name": "D10"}],
        "annotations": [
            entry(n % 4)
            | {"id": n, "area": int(rng.choice([500, 32**2, 96**2, 20_000])), "iscrowd": int(n % 7 == 0)}
            for n in range(1, 50)
        ],
    }
    results = [entry(image) | {"score": round(rng.random(), 1)} for image in [0] * 260 + [1, 2, 3] * 30]
    metrics = roaddet.evaluate(
        truth=write(tmp_path / "labels.json", json.dumps(labels)),
        predictions=write(tmp_path / "r.json", json.dumps(results)),
        report=False,
    ).metrics
    assert [metrics[name] for name in AP_NAMES] == by_pycocotools(labels, results)
    japan = labels | {"images": labels["images"][::2]}
    expected = by_pycocotools(japan, [each for each in results if each["image_id"] % 2 == 0])
    assert [metrics["per_country"]["Japan"][name] for name in AP_NAMES] == expected


def test_ap_equals_pycocotools_on_the_papers_validation_labels(real_data, tmp_path):
    path = real_data / "labels/rdd2020_val_coco.json"
    labels, rng = json.loads(path.read_text()), np.random.default_rng(0)
    results = [
        {
            "image_id": truth["image_id"],
            "category_id": truth["category_id"] if rng.random() < 0.8 else int(rng.integers(1, 5)),
            "bbox": (truth["bbox"] + rng.uniform(-0.2, 0.2, 4) * (truth["bbox"][2:] * 2)).tolist(),
            "score": round(rng.random(), 2),  # ties across images rank by image id
        }
        for truth in labels["annotations"] * 2
    ]
    metrics = roaddet.evaluate(
        truth=path, predictions=write(tmp_path / "r.json", json.dumps(results))
    ).metrics
    assert [metrics[name] for name in AP_NAMES] == by_pycocotools(labels, results)
    assert [metrics["per_class"]["D40"][name] for name in AP_NAMES] == by_pycocotools(labels, results, 4)
    assert list(metrics["per_country"]) == ["Czech", "India", "Japan"]
    assert (metrics["images"], metrics["truths"]) == (2111, 2476)
