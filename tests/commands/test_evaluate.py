import json

import pytest

import roaddet
from tests.helpers import CLASSES, write, write_image, write_voc

BOX = [10, 20, 50, 60]


@pytest.fixture
def truth(tmp_path):
    write_voc(tmp_path / "truth", "a", ("D00", BOX), ("D10", BOX), ("D20", BOX))
    write_voc(tmp_path / "truth", "b", ("D40", BOX), ("Repair", BOX))
    return tmp_path / "truth"


def jsonl(image, *labels):
    scores = [0.9 - n / 10 for n in range(len(labels))]
    return (
        json.dumps({"image": image, "boxes": [BOX] * len(labels), "scores": scores, "labels": labels}) + "\n"
    )


def test_a_submission_counts_five_boxes_a_line_and_a_missing_line_as_missed(truth, tmp_path):
    line = "a.jpg," + "1 10 20 50 60 " * 4 + "2 10 20 50 60 3 10 20 50 60\n"
    result = roaddet.evaluate(truth=truth, predictions=write(tmp_path / "s.csv", line))
    metrics = json.loads((result.out / "metrics.json").read_text())
    assert (metrics["precision"], metrics["recall"], metrics["F1"], metrics["F1_top5"]) == (
        2 / 5,
        2 / 4,
        4 / 9,
        4 / 9,
    )
    assert (metrics["AP"], metrics["per_class"]["D00"]["AP50"], tuple(metrics["per_class"])) == (
        None,
        None,
        CLASSES,
    )


def test_the_year_changes_what_a_number_means(truth, tmp_path):
    path = write(tmp_path / "s.csv", "a.jpg,3 10 20 50 60\n")
    for year, name in ((2018, "D10"), (2020, "D20"), (2022, "D20")):
        per_class = roaddet.evaluate(truth=truth, predictions=path, challenge=year).metrics["per_class"]
        assert [label for label, figures in per_class.items() if figures["hits"]] == [name]
    write_voc(truth, "c", ("D44", BOX))
    with pytest.raises(roaddet.UserError, match="Pass challenge="):
        roaddet.evaluate(truth=truth, predictions=path)


def test_detections_count_as_given(truth, tmp_path):
    path = write(
        tmp_path / "d.jsonl", jsonl("a.jpg", "D00", "D10", "crack") + jsonl("truth/images/b.jpg", "D40")
    )
    every_label = roaddet.evaluate(truth=truth, predictions=path).metrics
    chosen = roaddet.evaluate(truth=truth, predictions=path, classes=CLASSES).metrics
    assert (every_label["precision"], every_label["recall"], every_label["AP50"]) == (
        3 / 4,
        3 / 5,
        pytest.approx(3 / 5),
    )
    assert (chosen["precision"], chosen["recall"], chosen["AP50"]) == (1, 3 / 4, pytest.approx(3 / 4))
    assert roaddet.evaluate(truth=truth, predictions=path, threshold=0.85).metrics["found"] == 2


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    write_voc(tmp_path / "truth/north", "a", ("D00", BOX))
    write_voc(tmp_path / "truth/south", "a", ("D10", BOX))
    path = write(tmp_path / "d.jsonl", jsonl("south/images/a.jpg", "D10") + jsonl("north/a.jpg", "D00"))
    assert roaddet.evaluate(truth="truth", predictions=path).metrics["F1"] == 1
    with pytest.raises(roaddet.UserError, match="could be north/"):
        roaddet.evaluate(truth="truth", predictions=write(path, jsonl("a.jpg", "D00")))


def test_a_minimal_coco_file_and_an_empty_list_of_results(tmp_path):
    labels = {
        "images": [{"id": 9, "file_name": "a.jpg", "width": 100, "height": 80}],
        "annotations": [{"image_id": 9, "category_id": 3, "bbox": [1, 2, 30, 40]}],
        "categories": [{"id": 3, "name": "D20"}],
    }
    path = write(tmp_path / "labels.json", json.dumps(labels))
    for results, expected in (([], 0), ([labels["annotations"][0] | {"score": 0.5}], 1)):
        metrics = roaddet.evaluate(
            truth=path, predictions=write(tmp_path / "r/r.json", json.dumps(results))
        ).metrics
        assert [metrics[name] for name in ("AP", "recall", "F1")] == pytest.approx([expected] * 3)


def test_yolo_ids_are_never_guessed_to_be_the_models_classes(tiny_run, tmp_path):
    write_image(tmp_path / "yolo/a.jpg")
    write(tmp_path / "yolo/a.txt", "1 0.5 0.5 0.2 0.2")
    with pytest.raises(roaddet.UserError, match=r"Name these ids in order with classes="):
        roaddet.evaluate(truth="yolo", weights=tiny_run.weights)
    metrics = roaddet.evaluate(truth="yolo", weights=tiny_run.weights, classes=["D40", "D20"]).metrics
    assert metrics["per_class"]["D20"]["truths"] == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", "z.jpg,\n", "line for z.jpg, which is not a labelled image"),
        ("s.csv", "a.jpg,\na.jpg,\n", "two lines for images/a.jpg"),
        ("d.jsonl", jsonl("a.jpg") + '{"image": "b.jpg"}', "line 2: the field 'boxes' is missing"),
        ("d.jsonl", jsonl("a.jpg", "D00")[:-9], "line 1: not one whole JSON object"),
        ("d.jsonl", jsonl("a.jpg", "crack"), "has the classes crack, but"),
        ("r.json", "[]", "ids of a COCO label file"),
        ("r.xlsx", "", "must be detections"),
    ],
)
def test_a_bad_file_is_named(truth, tmp_path, name, text, message):
    with pytest.raises(roaddet.UserError, match=f"{name}.*{message}"):
        roaddet.evaluate(truth=truth, predictions=write(tmp_path / name, text), out="out")
    assert not (tmp_path / "out").exists()


def test_eight_labels_do_not_settle_2018_for_files_named_by_country(tmp_path):
    eight = [(name, BOX) for name in ("D00", "D01", "D10", "D11", "D20", "D40", "D43", "D44")]
    for stem in ("Adachi_1", "Japan_1"):
        write_voc(tmp_path / stem, stem, *eight)
        write(tmp_path / f"{stem}.csv", f"{stem}.jpg,6 10 20 50 60")
    assert (
        roaddet.evaluate(truth="Adachi_1", predictions="Adachi_1.csv").metrics["per_class"]["D40"]["F1"] == 1
    )
    with pytest.raises(roaddet.UserError, match="Pass challenge="):
        roaddet.evaluate(truth="Japan_1", predictions="Japan_1.csv")


def test_a_runs_own_scores_are_never_replaced(tiny_run, truth):
    with pytest.raises(roaddet.UserError, match="is a training run"):
        roaddet.evaluate(truth=truth, weights=tiny_run.weights, out=tiny_run.out, overwrite=True)
