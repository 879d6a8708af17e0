"""Classifiers and the baseline detectors, through the commands."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import roaddet
from roaddet.cli.main import run
from roaddet.models.classification.ensembles import Stack
from tests.helpers import assert_same_tensors, dark_picture, read_lines, tensors_in, voc_xml, write

CLASSES = ("<b id=x>across", "along", "none")


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Synthetic: a bright stripe across, one along, or neither."""
    folder, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for part, count in (("train", 16), ("val", 6)):
        for number, place in enumerate(rng.integers(8, 36, count)):
            stripes = [(0, place, 64, place + 6)], [(place, 0, place + 6, 48)], []
            for name, stripe in zip(CLASSES, stripes, strict=True):
                (folder / part / name).mkdir(parents=True, exist_ok=True)
                pixels = dark_picture((64, 48), *stripe) // 2 + rng.integers(
                    60, size=(48, 64, 1), dtype=np.uint8
                )
                Image.fromarray(pixels).save(folder / part / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def keys(patches):
    return f"data.train={patches}", "model.pretrained=none", "model.image_size=64", "trainer.device=cpu"


@pytest.fixture(scope="module")
def cnn(keys, tmp_path_factory):
    return roaddet.train(*keys, "model=cnn", "trainer.epochs=12", out=tmp_path_factory.mktemp("runs") / "cnn")


@pytest.mark.parametrize(
    "alone", [["trainer.batch_size=1"], ["trainer.batch_size=3", "trainer.accumulate=2"]]
)
def test_a_network_that_ends_in_one_cell_says_that_it_needs_two_images_at_once(keys, alone):
    resnet = *keys, "model=timm", "model.network=resnet10t", "model.image_size=32", "trainer.epochs=1"
    with pytest.raises(roaddet.UserError, match=r"single value.*model\.freeze_norms=true"):
        roaddet.train(*resnet, *alone)
    assert roaddet.train(*resnet, *alone, "model.freeze_norms=true").metrics["images"] == 18


def test_a_classifier_learns_and_every_command_agrees_on_it(cnn, patches, tmp_path):
    assert (cnn.objective, cnn.metrics["kappa"], cnn.metrics["images"]) == (1, 1, 18)
    scored = roaddet.evaluate(weights=cnn.weights, truth=patches).metrics
    assert scored | {"epoch": cnn.metrics["epoch"]} == cnn.metrics
    result = roaddet.predict(weights=cnn.weights, source=patches / "val", draw=True)
    lines = read_lines(result.detections_file)
    assert [line["label"] for line in lines] == [line["image"].split("/")[0] for line in lines]
    assert set(lines[0]) == {"image", "width", "height", "label", "score", "probabilities"}
    assert (len(list(result.out.glob("drawings/*/*.jpg"))), result.submission_file) == (18, None)
    assert roaddet.evaluate(predictions=result.detections_file, truth=patches / "val").metrics == scored
    answer = roaddet.load(cnn.weights, tta=True).predict(Image.open(patches / "val/along/0.png"))
    assert (answer.label, answer.probabilities.sum()) == ("along", pytest.approx(1, abs=1e-5))


def test_an_unreadable_image_has_no_label_and_fails_the_status(cnn, tmp_path):
    write(tmp_path / "in/a.jpg", "")
    assert run(["predict", f"weights={cnn.weights}", "source=in", "out=out"]) == 1
    assert read_lines(tmp_path / "out/detections.jsonl")[0]["label"] is None


def test_the_report_shows_a_wrong_label_with_grad_cam(cnn, patches, tmp_path, open_page):
    shutil.copytree(patches / "val", tmp_path / "val")
    shutil.move(tmp_path / "val/along/0.png", tmp_path / "val" / CLASSES[0] / "moved.png")
    out = roaddet.evaluate(weights=cnn.weights, truth="val").out
    assert [each["label"] for each in json.loads((out / "analysis.json").read_text())["mistakes"]] == [
        "along"
    ]
    page = open_page(out / "report.html", 360)
    assert page.locator("#mistakes ~ .gallery .truth").first.inner_text() == CLASSES[0]
    assert (page.locator("#x").count(), page.requests) == (0, [])
    assert (page.get_by_alt_text("Grad-CAM").count(), page.locator(".maps img").count()) == (4, 36)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("form", "int8"), [("onnx", False), ("openvino", True)])
def test_an_export_keeps_its_segmentation(cnn, patches, form, int8):
    contents = torch.load(cnn.weights)
    contents["metadata"]["segmentation"] = [200]
    torch.save(contents, "a.pt")
    exported = roaddet.export(weights="a.pt", format=form, int8=int8, source=patches)
    images, tolerance = sorted(patches.glob("val/*/*.png")), 0.02 if int8 else 1e-4
    plain, expected, actual = (
        np.array([answer.probabilities for answer in roaddet.load(each).predict_many(images)])
        for each in (cnn.weights, "a.pt", exported.weights)
    )
    assert abs(actual - expected).max() < tolerance
    assert abs(actual - plain).max() > 5 * tolerance
    if int8:
        assert exported.check["int8"]["int8_convolutions"] > 0


def test_the_recommended_classifier_repeats_exactly_and_compare_ranks_by_accuracy(cnn, keys):
    arguments = *keys, "model=classifier", "trainer.epochs=1", "data.balance=weights"
    first, second = (roaddet.train(*arguments, out=out) for out in (cnn.out.parent / "short", "again"))
    assert_same_tensors(tensors_in(first.weights), tensors_in(second.weights))
    best = roaddet.compare(runs=cnn.out.parent).rows[0]
    assert (best["model"], best["accuracy"], "AP50" in best) == ("cnn", 1, False)


def test_a_stack_computes_its_features_once_for_all_learners(keys, patches, monkeypatch):
    seen, features = [], Stack.features
    monkeypatch.setattr(
        Stack, "features", lambda self, images: seen.append(len(images)) or features(self, images)
    )
    stack = *keys, "model=stack", "model.members=[cnn,resnet10t]", "model.trees=30", "model.folds=3"
    runs = [roaddet.train(*stack, f"model.learner={each}") for each in ("forest", "bagging", "boosting")]
    assert sum(seen) == 48 + 18
    for each in runs:
        assert each.metrics.pop("cross_validation")["errors"] < 10
        assert each.objective > 0.8
        assert roaddet.evaluate(weights=each.weights, truth=patches, report=False).metrics == each.metrics
    with pytest.raises(roaddet.UserError, match="not one network"):
        roaddet.export(weights=runs[0].weights)


def test_a_stack_that_is_out_of_time_learns_from_one_batch_of_every_class(keys, monkeypatch, capsys):
    monkeypatch.setattr("roaddet.inference.runtimes.torch_runtime._CPU_PIXELS_PER_BATCH", 6 * 64**2)
    run = roaddet.train(*keys, "model=stack", "model.members=[cnn]", "model.trees=30", "trainer.minutes=1e-6")
    assert "allows 6 of the 48 training images" in capsys.readouterr().out
    assert all(scores["recall"] > 0 for scores in run.metrics["per_class"].values())


@pytest.mark.parametrize("rule", ["majority", "stacker"])
def test_a_vote_trains_its_members_and_stands_alone(cnn, keys, patches, tmp_path, rule):
    given = shutil.copy(cnn.weights, tmp_path / "given.pt")
    members = f"model.members=[{given},resnet10t,{given}]"
    result = roaddet.train(
        *keys, "model=vote", members, f"model.combine={rule}", "trainer.epochs=1", "out=vote"
    )
    trained, image = tmp_path / "vote/members/2-resnet10t/best.pt", patches / "val/along/1.png"
    expected = roaddet.load([given, trained, given], combine="max").predict(image).probabilities
    shutil.rmtree(tmp_path / "vote/members")
    given.unlink()
    assert roaddet.load(result.weights, combine="maximum").predict(image).probabilities == pytest.approx(
        expected
    )
    assert (
        result.objective == roaddet.evaluate(weights=result.weights, truth=patches).metrics["accuracy"] == 1
    )


def test_repeated_members_of_a_vote_differ_and_an_overwritten_vote_drops_its_old_members(keys, tmp_path):
    for members in ("[cnn,cnn,cnn]", "[cnn,cnn]"):
        roaddet.train(
            *keys, "model=vote", f"model.members={members}", "trainer.epochs=1", "out=v", overwrite=True
        )
    first, second = (tensors_in(file) for file in tmp_path.glob("v/members/*/best.pt"))
    assert not any(torch.equal(first[name], second[name]) for name in first)


def test_a_classifier_where_a_detector_is_needed_and_the_reverse(cnn, keys, tiny, tiny_run, scenes):
    mistakes = {
        "is a classifier, and the audit needs": lambda: roaddet.audit(
            source=scenes / "val", weights=cnn.weights
        ),
        "is a classifier and .* a detector": lambda: roaddet.load([cnn.weights, tiny_run.weights]),
        "tile= applies to detectors": lambda: roaddet.load(cnn.weights, tile=True),
        "threshold= applies to": lambda: roaddet.predict(weights=cnn.weights, source=scenes, threshold=0.5),
        "combine= applies to": lambda: roaddet.load(tiny_run.weights, combine="max"),
        "is for classification": lambda: roaddet.train(*tiny, f"model.pretrained={cnn.weights}"),
        "is for detection": lambda: roaddet.train(*keys, "model=cnn", f"model.pretrained={tiny_run.weights}"),
        "which cannot vote": lambda: roaddet.train(
            *keys, "model=vote", f"model.members=[{tiny_run.weights},cnn]"
        ),
        "which it would replace": lambda: roaddet.train(
            *keys, "model=vote", f"model.members=[{cnn.weights},cnn]", out=cnn.out, overwrite=True
        ),
        "which has a direction": lambda: roaddet.train(*keys, "model=cnn", "augment.quarter_turns=true"),
        "does not take 64 x 64": lambda: roaddet.train(*keys, "model=inception_v3"),
        "model.learner does not apply to d0": lambda: roaddet.train(*tiny, "model.learner=boosting"),
        "does not apply to a detector": lambda: roaddet.train(*tiny, "data.balance=weights"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(roaddet.UserError, match=message):
            mistake()


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice",
    [
        "cnn_large",
        "vgg19",
        "alexnet 224",
        "alexnet 160",
        "xception",
        "inception_v3 96",
        "mobilenet",
        "vit_tiny_patch16_224",
    ],
)
def test_every_network_trains_and_exports(keys, patches, choice):
    name, _, side = choice.partition(" ")
    model = ["model=timm", f"model.network={name}"] if name.startswith("vit") else [f"model={name}"]
    result = roaddet.train(
        *keys, *model, f"model.image_size={side or 64}", "trainer.epochs=1", "data.fraction=0.3"
    )
    files = result.weights, roaddet.export(weights=result.weights, format="openvino").weights
    expected, actual = (
        roaddet.load(file).predict(patches / "val/along/0.png").probabilities for file in files
    )
    assert actual == pytest.approx(expected, abs=1e-3)
    shutil.rmtree("runs")


def test_the_cascade_finds_a_texture_and_is_scored_like_any_detector(tmp_path):
    rng = np.random.default_rng(0)
    for number, (left, top) in enumerate(rng.integers(80, size=(30, 2))):
        pixels = rng.integers(100, 140, (128, 128), dtype=np.uint8)
        pixels[top : top + 40, left : left + 40] += (np.arange(40) // 3 % 2 * 90).astype(np.uint8)
        label = write(
            tmp_path / ("val" if number < 6 else "train") / f"{number}.xml",
            voc_xml(("D20", [left, top, left + 40, top + 40]), size=(128, 128)),
        )
        Image.fromarray(pixels).save(label.with_suffix(".png"))
    result = roaddet.train(
        "model=lbp_cascade", "model.image_size=128", "model.stages=3", "data.train=train", "data.val=val"
    )
    assert result.metrics["AP50"] > 0.5
    assert roaddet.evaluate(weights=result.weights, truth="val").metrics == result.metrics
