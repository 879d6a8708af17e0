"""A task takes its own package and one table row. Its model is a family, with a row and a YAML file."""

import csv
import json

import pytest

import roaddet
from roaddet.core.task_table import TASKS, TaskSpec
from roaddet.models.families import FAMILIES, Family

YAML = """# @package _global_
model: {name: counter, task: counting, image_size: 64, pretrained: none}
trainer: {monitor: closeness}
"""


@pytest.fixture
def toy(conf, scenes):
    TASKS.append(
        TaskSpec(
            "counting",
            "tests.extending.toy_task:CountingTask",
            noun="counter",
            monitors=("closeness",),
            compared=("closeness",),
            prediction_field="counts",
        )
    )
    FAMILIES.append(Family(("counter",), "tests.extending.toy_task:Counter", task="counting"))
    (conf / "model/counter.yaml").write_text(YAML)
    yield (
        "model=counter",
        f"data.train={scenes / 'train'}",
        f"data.val={scenes / 'val'}",
        "trainer.device=cpu",
    )
    TASKS.pop()
    FAMILIES.pop()


def test_a_new_task_trains_evaluates_predicts_and_exports(toy, scenes, capsys):
    run = roaddet.train(*toy, "trainer.epochs=6", "optim.lr=0.03", "trainer.precision=fp32", out="runs/toy")
    history = list(csv.DictReader((run.out / "history.csv").read_text().splitlines()))
    assert float(history[-1]["loss_count"]) < 0.95 * float(history[0]["loss_count"])
    assert f"{run.metrics['closeness']:.3f}" in (run.out / "report.html").read_text()

    predicted = roaddet.predict(weights=run.weights, source=scenes / "val/images", draw=True)
    assert "Counted" in capsys.readouterr().out
    lines = list(map(json.loads, predicted.detections_file.read_text().splitlines()))
    assert len(lines) == len(list(predicted.out.rglob("*.jpg"))) == 4
    (found,) = roaddet.load(run.weights).predict_many([scenes / "val/images" / lines[0]["image"]])
    assert found.by_class == pytest.approx(lines[0]["counts"], abs=1e-4)

    exported = roaddet.export(weights=run.weights, format="onnx").weights
    for scored in {"weights": run.weights}, {"weights": exported}, {"predictions": predicted.detections_file}:
        metrics = roaddet.evaluate(**scored, truth=scenes / "val").metrics
        assert metrics["closeness"] == pytest.approx(run.metrics["closeness"], abs=1e-4)
    assert roaddet.compare(runs="runs").rows[0]["closeness"] == pytest.approx(
        run.metrics["closeness"], abs=1e-3
    )

    with pytest.raises(
        roaddet.UserError, match="tile= applies to detectors, and these weights are a counter's"
    ):
        roaddet.load(run.weights, tile=True)


@pytest.mark.parametrize("key", ["trainer.monitor=AP50", "augment.mosaic=0.5", "data.balance=weights"])
def test_a_new_task_refuses_the_keys_of_others(toy, key):
    with pytest.raises(roaddet.UserError, match="does not apply to a counter"):
        roaddet.train(*toy, key)


def test_an_unknown_task_names_the_known_ones():
    with pytest.raises(
        roaddet.UserError, match=r"model\.task=counting: should be 'detection' or 'classification'"
    ):
        roaddet.train("model.task=counting")
