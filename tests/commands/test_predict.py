import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
import torch

import roaddet
from roaddet.cli.main import run
from roaddet.formats.images import read_image
from tests.helpers import CLASSES, dark_picture, read_lines, write, write_clip, write_image


@pytest.fixture
def weights_with(tiny_run, tmp_path):
    def changed(**metadata):
        contents = torch.load(tiny_run.weights, weights_only=True)
        contents["metadata"] |= metadata
        torch.save(contents, tmp_path / "changed.pt")
        return tmp_path / "changed.pt"

    return changed


def test_both_files_have_a_line_for_every_image_and_agree_with_the_api(tiny_run, scenes, tmp_path):
    shutil.copytree(scenes / "test/images", tmp_path / "in/a")
    write_image(tmp_path / "in/道路_01.JPG", (96, 64), orientation=6)
    result = roaddet.predict(weights=tiny_run.weights, source="in", threshold=0.001, draw=True)

    lines = read_lines(result.detections_file)
    assert [line["image"] for line in lines] == [f"a/synthetic_test_0000{n}.jpg" for n in range(4)] + [
        "道路_01.JPG"
    ]
    assert (lines[4]["width"], lines[4]["height"]) == (64, 96)
    assert read_image(result.out / "drawings/道路_01.JPG").shape == (96, 64, 3)
    alone = roaddet.load(tiny_run.weights).predict(tmp_path / "in" / lines[0]["image"], threshold=0.001)
    assert len(alone) == 100
    assert lines[0]["scores"] == pytest.approx(alone.scores, abs=1e-4)

    for line, entry in zip(lines, result.submission_file.read_bytes().decode().split("\n")[:-1], strict=True):
        best = zip(line["labels"][:5], line["boxes"], strict=False)
        numbers = [n for label, box in best for n in (CLASSES.index(label) + 1, *map(round, box))]
        assert entry == f"{line['image'].removeprefix('a/')},{' '.join(map(str, numbers))}"


def test_scoring_the_written_detections_equals_scoring_the_weights(tiny_run, scenes):
    keys = {"weights": tiny_run.weights, "threshold": 0.001}
    direct = roaddet.evaluate(truth=scenes / "train", **keys).metrics
    written = roaddet.predict(source=scenes / "train", **keys).detections_file
    assert roaddet.evaluate(truth=scenes / "train", predictions=written, threshold=0.001).metrics == direct


def test_the_stored_thresholds_apply(tiny_run, weights_with, scenes):
    def scored_labels(**keys):
        lines = read_lines(roaddet.predict(source=scenes / "test", **keys).detections_file)
        return [pair for line in lines for pair in zip(line["labels"], line["scores"], strict=True)]

    everything = scored_labels(weights=tiny_run.weights, threshold=0.001)
    label, score = everything[10]
    kept = scored_labels(weights=weights_with(thresholds=dict.fromkeys(CLASSES, 1) | {label: score}))
    assert kept == [pair for pair in everything if pair[0] == label and pair[1] >= score]
    assert 0 < len(kept) < len(everything)


def test_an_unreadable_image_gets_its_line_and_fails_the_status(tiny_run, tmp_path, capsys):
    write_image(tmp_path / "in/a.jpg")
    write(tmp_path / "in/b.jpg", "not a picture")
    assert run(["predict", f"weights={tiny_run.weights}", "source=in", "out=out", "threshold=1"]) == 1
    assert (tmp_path / "out/submission.csv").read_text() == "a.jpg,\nb.jpg,\n"
    assert "in/b.jpg" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("classes", "images", "reason"),
    [
        (list("abcd"), ["a.jpg"], "none of the challenge's classes"),
        (["D00", "D20", "x", "y"], ["a.jpg"], "pass challenge=2018 or challenge=2020"),
        (list(CLASSES), ["x/a.jpg", "y/a.jpg"], "the same file name"),
    ],
)
def test_where_no_submission_is_valid_it_says_why_and_succeeds(
    weights_with, tmp_path, capsys, classes, images, reason
):
    for name in images:
        write_image(tmp_path / "in" / name)
    result = roaddet.predict(weights=weights_with(classes=classes), source="in")
    assert sorted(path.name for path in result.out.glob("[!.]*")) == ["detections.jsonl", "predict.json"]
    assert reason in capsys.readouterr().out


def test_drawings_never_collide_and_are_not_taken_for_input(tiny_run, tmp_path):
    for width, name in enumerate(("a.jpg", "a.png", "a.png.jpg"), start=50):
        write_image(tmp_path / "in" / name, (width, 40))
    for _ in range(2):
        result = roaddet.predict(
            weights=tiny_run.weights, source="in", out="in/out", draw=True, overwrite=True
        )
        widths = {path.name: read_image(path).shape[1] for path in result.out.glob("drawings/[!.]*")}
        assert widths == {"a.jpg": 50, "a.png.jpg.jpg": 51, "a.png.jpg": 52}
        assert len(read_lines(result.detections_file)) == 3
    roaddet.predict(weights=tiny_run.weights, source="in", out="in/out", overwrite=True)
    assert not (tmp_path / "in/out/drawings").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: roaddet.load(w, device="gpu"), "device=gpu"),
        (lambda w: roaddet.predict(weights=w, source="~no-such-user"), "does not exist"),
        (lambda w: roaddet.predict(weights=w, source="x" * 300), "name too long"),
        (lambda w: roaddet.predict(w), "Expected a key=value"),
        (lambda w: list(roaddet.load(w).predict_many("folder")), "not one path"),
        (lambda w: roaddet.predict(weights=w, source=np.zeros((8, 8, 3), np.uint8)), "use roaddet.load"),
        (lambda w: roaddet.load(w, tile=3), "tile=3: should be true, false, or a tile's side from 64"),
        (lambda w: roaddet.load(w, tta="yes"), "tta=yes: should be true"),
        (lambda w: roaddet.load(w, runtime="tensorrt"), "runtime=tensorrt"),
        (lambda w: roaddet.load([w, "gone.pt"]), "weights=gone.pt does not exist"),
        (lambda w: roaddet.load(w).thresholds({"D00": 0.1}), "a number from"),
    ],
)
def test_mistakes_in_python_are_user_errors(tiny_run, call, message):
    with pytest.raises(roaddet.UserError, match=message):
        call(tiny_run.weights)


def test_an_earlier_result_is_kept(tiny_run, scenes, tmp_path):
    earlier = write(tmp_path / "out/submission.csv", "earlier")
    with pytest.raises(roaddet.UserError, match="overwrite=true"):
        roaddet.predict(weights=tiny_run.weights, source=scenes, out="out")
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize(("fps", "frames"), [(None, list(range(10))), (5, [0, 5, 6, 7, 8, 9])])
def test_a_video_gets_a_line_a_frame_and_a_drawing_of_its_duration(tiny_run, tmp_path, fps, frames):
    ticks = [0, 40, 80, 120, 160, 200, 400, 600, 800, 1000]
    clip = write_clip(tmp_path / "a: b.MOV", [dark_picture((96, 64))] * 10, ticks, Fraction(1, 1000), 90)
    result = roaddet.predict(weights=tiny_run.weights, source=clip, draw=True, fps=fps, threshold=0.001)
    lines = read_lines(result.detections_file)
    assert [(line["frame"], line["time"]) for line in lines] == [(n, ticks[n] / 1000) for n in frames]
    assert {(line["image"], line["width"], line["height"]) for line in lines} == {("a: b.MOV", 64, 96)}
    assert result.submission_file is None
    with av.open(str((result.out / "drawings/a: b.MOV.mp4").absolute())) as drawn:
        shown = list(drawn.decode(video=0))
        assert [frame.time for frame in shown] == pytest.approx([ticks[n] / 1000 for n in frames])
        assert drawn.duration / 1e6 == pytest.approx(1.04, abs=0.161)
    assert shown[0].to_ndarray(format="rgb24").shape == (96, 64, 3)
    assert shown[0].to_ndarray(format="rgb24").max() > 150  # a box
    in_memory = list(roaddet.load(tiny_run.weights).predict_video(clip, 0.001, fps))
    assert [frame.index for frame, _ in in_memory] == frames
    assert in_memory[0][1].scores == pytest.approx(lines[0]["scores"], abs=1e-4)


def test_a_broken_video_among_others_fails_the_status_alone(tiny_run, tmp_path, capsys):
    write(tmp_path / "in/a.mp4", "no video")
    write_clip(tmp_path / "in/b.mp4", [dark_picture((64, 64))] * 3, [0, 1, 2], Fraction(1, 25))
    assert run(["predict", f"weights={tiny_run.weights}", "source=in", "out=out", "draw=true"]) == 1
    assert [line["image"] for line in read_lines(tmp_path / "out/detections.jsonl")] == ["b.mp4"] * 3
    assert "Cannot read the video in/a.mp4" in capsys.readouterr().out
    with pytest.raises(roaddet.UserError, match="is a video"):
        roaddet.convert(source="out/detections.jsonl", format="voc")


def test_detections_become_a_training_set(tiny_run, scenes, tmp_path):
    shutil.copytree(scenes / "test/images", tmp_path / "in/a")
    write(tmp_path / "in/broken.jpg", "")
    scores = roaddet.load(tiny_run.weights).predict(next((tmp_path / "in/a").iterdir()), 0.001).scores
    file = roaddet.predict(weights=tiny_run.weights, source="in", threshold=float(scores[3])).detections_file
    converted = roaddet.convert(source=file, format="coco", out="coco")
    assert converted.images == 4
    assert converted.boxes == sum(len(line["boxes"]) for line in read_lines(file)) > 0
    write(file, "".join(line for line in file.read_text().splitlines(True) if "broken" not in line))
    assert roaddet.evaluate(truth="coco", predictions=file).metrics["F1"] == 1

    (tmp_path / "in").rename(tmp_path / "moved")
    with pytest.raises(roaddet.UserError, match="Put the file in the folder that was its source"):
        roaddet.convert(source=file, format="voc")
    assert roaddet.convert(source=shutil.copy(file, tmp_path / "moved"), format="voc").images == 4


def test_thresholds_fitted_for_a_combination_are_stored_and_used(tiny_run, weights_with, scenes, tmp_path):
    other = weights_with(classes=["D00", "D20", "D10", "D99"])
    keys = {"truth": scenes / "train", "classes": CLASSES}
    members = f"weights=[{tiny_run.weights},{other}]"
    fitted = roaddet.evaluate(members, "tta=flip", "fit_thresholds=true", "out=fit", **keys)
    assert fitted.metrics["F1"] >= roaddet.evaluate(members, "tta=flip", **keys).metrics["F1"]
    assert roaddet.evaluate(weights=fitted.combination, **keys).metrics == fitted.metrics
    predictor = roaddet.load("fit/combination.json")
    assert (predictor.classes, predictor.view_options.tta) == ((*CLASSES, "D99"), "flip")
    assert predictor.thresholds() == fitted.metrics["thresholds"] | {"D99": 0.5}

    weights_with(classes=list("abcd"))
    with pytest.raises(roaddet.UserError, match=r"changed\.pt has changed since"):
        roaddet.load(fitted.combination)


def test_a_stopped_run_keeps_its_lines_and_the_result_before(tiny_run, scenes, tmp_path, monkeypatch):
    keys = {"weights": tiny_run.weights, "source": scenes / "test", "out": "out", "overwrite": True}
    whole = read_lines(roaddet.predict(**keys).detections_file)

    def stop_at_the_third(name, *_):
        if name == whole[2]["image"]:
            raise KeyboardInterrupt
        return ""

    monkeypatch.setattr("roaddet.formats.submission.format_line", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        roaddet.predict(**keys)
    assert read_lines(tmp_path / "out/detections.jsonl") == whole
    assert read_lines(tmp_path / "out/detections-unfinished.jsonl") == whole[:3]


def test_the_longest_name_is_drawn_and_a_users_file_among_drawings_stays(tiny_run, tmp_path):
    keys = {"weights": tiny_run.weights, "source": write_image(tmp_path / f"{'x' * 251}.png"), "out": "out"}
    assert len(list(roaddet.predict(**keys, draw=True).out.glob("drawings/xxx*.jpg"))) == 1
    notes = write(tmp_path / "out/drawings/notes.txt", "mine")
    roaddet.predict(**keys, overwrite=True)
    assert list(notes.parent.iterdir()) == [notes]
