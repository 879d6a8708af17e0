import json
from html import escape

import pytest

import roaddet
from tests.helpers import write, write_voc

CLASS, IMAGE = '<b id="x">ひび</b>{{7}}', '"><img id="x" src=y onerror=fail()>'


@pytest.fixture
def report(tmp_path):
    write_voc(tmp_path / "truth", IMAGE, (escape(CLASS), [10, 10, 50, 50]), ("Repair", [60, 10, 90, 40]))
    write_voc(tmp_path / "truth", "Japan_000001", (escape(CLASS), [10, 10, 50, 50]))
    lines = [
        {"image": f"{IMAGE}.jpg", "boxes": [[60, 10, 90, 40]], "scores": [0.8], "labels": [CLASS]},
        {"image": "Japan_000001.jpg", "boxes": [[10, 10, 50, 50]], "scores": [0.9], "labels": [CLASS]},
    ]
    write(tmp_path / "d.jsonl", "\n".join(map(json.dumps, lines)))
    return roaddet.evaluate(truth="truth", predictions="d.jsonl", classes=[CLASS]).out / "report.html"


@pytest.mark.parametrize("width", [360, 1440])
def test_the_page_works_offline_on_any_screen_and_names_stay_text(report, open_page, width):
    page = open_page(report, width)
    assert page.requests == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#x").count() == 0
    assert page.locator(".tiles span", has_text="Recall").inner_text().split()[:2] == ["Recall", "*0.500"]
    rows = [row.split("\t") for row in page.locator(".errors tr").all_inner_texts()[1:3]]
    assert rows == [
        ["Other miss", "0.300", "1", "0", "1"],
        ["False alarm on a left-out label", "0.167", "1", "1", "0"],
    ]
    caption = page.locator("#left_out_label ~ .gallery figcaption").first.inner_text()
    assert caption.split("\n") == [f"Repair {CLASS} 0.80", f"images/{IMAGE}.jpg"]
    assert page.locator(".gallery image").count() == 2
    assert page.locator(".chart li").all_inner_texts() == [CLASS, CLASS, "all"]


def test_a_run_reports_its_best_epoch_with_the_training_curves(tiny_run, open_page):
    page = open_page(tiny_run.out / "report.html")
    assert f"epoch {tiny_run.metrics['epoch']:g}" in page.title()
    assert page.locator(".chart figcaption").all_inner_texts()[2:] == ["Training loss", "Validation"]
    assert len(page.locator(".chart").nth(2).locator("polyline").first.get_attribute("points").split()) == 4
    errors = json.loads((tiny_run.out / "analysis.json").read_text())["errors"].values()
    assert sum(each["false"] for each in errors) == tiny_run.metrics["found"] - tiny_run.metrics["hits"]


def test_a_submission_on_labels_without_pictures_has_a_report_too(real_data, tmp_path, open_page):
    labels = real_data / "labels/rdd2020_val_coco.json"
    name = json.loads(labels.read_text())["images"][0]["file_name"]
    out = roaddet.evaluate(truth=labels, predictions=write(tmp_path / "s.csv", f"{name},1 0 0 9 9")).out
    page = open_page(out / "report.html")
    assert page.locator(".chart, .gallery image").count() == 0
    assert page.locator("#missed ~ .gallery").first.locator("figure").count() == 8
    assert page.get_by_role("cell", name="India").count() == 1
