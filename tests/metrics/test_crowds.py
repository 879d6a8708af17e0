import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import roaddet
from roaddet.data.reading import read_dataset
from roaddet.metrics.label_errors import rank_suspects
from tests.helpers import found, write, write_image

BOX = {"bbox": [10, 10, 100, 100], "area": 900}
CROWD = {"bbox": [300, 300, 200, 200], "iscrowd": 1}


def labels(annotations, images=1):
    defaults = {"image_id": 1, "category_id": 1, "iscrowd": 0}
    return {
        "info": {},
        "images": [
            {"id": n + 1, "file_name": f"{n}.jpg", "width": 600, "height": 600} for n in range(images)
        ],
        "categories": [{"id": 1, "name": "D00"}, {"id": 2, "name": "D10"}],
        "annotations": [defaults | each | {"id": n} for n, each in enumerate(annotations, start=1)],
    }


def evaluated(folder, truth, results, **keys):
    files = {"truth": truth, "predictions": results}
    paths = {key: write(folder / f"{key}.json", json.dumps(content)) for key, content in files.items()}
    return roaddet.evaluate(**paths, **keys)


def random_case(rng):
    targets, results = [], []
    for _ in range(40):
        where = {"image_id": int(rng.integers(1, 5)), "category_id": int(rng.integers(1, 3))}
        is_crowd = int(rng.random() < 0.25)
        bbox = np.r_[rng.uniform(0, 250, 2), rng.uniform(15, 130, 2) * (1 + is_crowd)]
        area = float(rng.choice([bbox[2:].prod() * rng.random(), 32**2, 96**2], p=[0.8, 0.1, 0.1]))
        flags = {"iscrowd": is_crowd, "ignore": int(rng.random() < 0.2)}
        targets.append(where | flags | {"bbox": bbox.tolist(), "area": area})
        for _ in range(3):
            guess = bbox + rng.normal(0, 0.1, 4) * np.tile(bbox[2:], 2)
            guess[2:] *= rng.choice([1, 0.4], p=[0.7, 0.3])
            results.append(where | {"bbox": guess.tolist(), "score": rng.random()})
    return labels(targets, images=4), results


@pytest.mark.parametrize("seed", range(8))
def test_ap_f1_and_the_errors_count_as_pycocotools_does(seed, tmp_path):
    truth, results = random_case(np.random.default_rng(seed))
    run = evaluated(tmp_path, truth, results, threshold=0.3, report=seed == 0)
    coco = COCO(tmp_path / "truth.json")
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scores = [run.metrics[name] for name in ("AP", "AP50", "AP75", "APs", "APm", "APl")]
    assert scores == pytest.approx([None if value < 0 else value for value in reference.stats[:6]], abs=1e-9)

    images = [each for each in reference.evalImgs if each and each["aRng"] == [0, 1e10]]
    is_sure = np.concatenate([each["dtScores"] for each in images]) >= 0.3
    is_ignored, is_matched = (
        np.concatenate([e[key][0] for e in images]) > 0 for key in ("dtIgnore", "dtMatches")
    )
    counted, targets = is_sure & ~is_ignored, sum((each["gtIgnore"] == 0).sum() for each in images)
    tp = (counted & is_matched).sum()
    assert (is_sure & is_ignored).any()
    assert [run.metrics[name] for name in ("hits", "found", "truths")] == [tp, counted.sum(), targets]
    if seed == 0:
        analysis = json.loads((run.out / "analysis.json").read_text())
        assert sum(kind["false"] for kind in analysis["errors"].values()) == counted.sum() - tp
        assert np.array(analysis["confusion"]["counts"])[:, :-1].sum() == counted.sum()


def test_a_crowd_follows_its_class_to_a_new_name_and_covers_no_other_class(tmp_path):
    results = [
        {"image_id": 1, "category_id": label, "bbox": bbox, "score": score}
        for label, bbox, score in [
            (1, [310, 310, 80, 80], 0.9),
            (1, BOX["bbox"], 0.8),
            (2, CROWD["bbox"], 0.7),
        ]
    ]
    metrics = evaluated(tmp_path, labels([BOX, CROWD]), results, report=False).metrics
    assert [metrics[name] for name in ("AP", "APs", "APl", "hits", "found")] == pytest.approx(
        [1, 1, None, 1, 2]
    )
    (record,) = read_dataset(tmp_path / "truth.json", rename={"D00": "crack"}).records
    assert record.crowds == (("crack", [300, 300, 500, 500]),)
    on_crowd = found(("crack", [310, 310, 390, 390], 0.9), classes=("crack",))
    assert [suspect.kind for suspect in rank_suspects([record], [on_crowd])] == ["unseen"]


def test_convert_to_coco_keeps_crowds_and_areas_and_scales_them_with_the_picture(tmp_path):
    write_image(tmp_path / "source/0.jpg", size=(300, 300))
    others = {"bbox": [0, 0, 20, 20], "area": None}, {"iscrowd": 1, "segmentation": {"counts": []}}
    source = write(tmp_path / "source/labels.json", json.dumps(labels([CROWD, BOX, *others])))
    written = json.loads((roaddet.convert(source=source, format="coco").out / "annotations.json").read_text())
    assert [(each["bbox"], each["area"], each["iscrowd"]) for each in written["annotations"]] == [
        ([5, 5, 50, 50], 225, 0),
        ([0, 0, 10, 10], 100, 0),
        ([150, 150, 100, 100], 10000, 1),
    ]


def test_a_detection_that_overhangs_the_image_with_its_crowd_is_on_it(tmp_path):
    crowd = {"bbox": [500, 0, 300, 300], "iscrowd": 1}
    boxes = ([590, 10, 40, 20], 0.9), (BOX["bbox"], 0.5)
    results = [{"image_id": 1, "category_id": 1, "bbox": bbox, "score": score} for bbox, score in boxes]
    assert evaluated(tmp_path, labels([BOX, crowd]), results, report=False).metrics["AP"] == pytest.approx(1)
    assert read_dataset(tmp_path / "truth.json").load_report.by_reason().keys() == {
        "crowd regions, kept only for scoring and COCO"
    }
