"""Weights, exports and combinations that a release wrote give the predictions that they gave then."""

import shutil
from pathlib import Path

import numpy as np
import torch

import roaddet
from tests.helpers import voc_xml, write
from tests.released.archives import PICTURE, assert_opens_whole, assert_same_outputs, cases
from tests.released.patterns import parameter


@cases("run")
def test_trained_weights_open_whole(record):
    assert_opens_whole(record)


@cases("file")
def test_fitted_models_exports_and_combinations_open_whole(record):
    assert_opens_whole(record)


@cases("layout", quick=["roadnet_n", "ssd_mobilenet", "classifier"])
def test_every_model_keeps_its_tensors_and_its_predictions(record):
    """The files are too large to keep, so each is put together again from its names, shapes and scales."""
    tensors = {name: parameter(name, shape, scale) for name, (shape, scale) in record["tensors"].items()}
    torch.save(record["contents"] | {"state_dict": tensors}, "best.pt")
    assert_same_outputs("best.pt", record["outputs"])


@cases("run", quick=["cnn"])
def test_trained_weights_export(record):
    export = roaddet.export(weights=record["weights"], out="exported")
    assert_same_outputs(export.weights, record["outputs"])


@cases("run", quick=["cnn"])
def test_a_new_run_starts_from_trained_weights(record):
    still = "optim.lr=1e-9", "optim.warmup_lr=1e-9", "optim.final_lr=1e-9", "trainer.epochs=1"
    run = roaddet.train(*record["command"].split(), *still, f"model.pretrained={record['weights']}")
    old, new = (torch.load(path)["state_dict"] for path in (record["weights"], run.weights))
    layers = [name for name, tensor in old.items() if tensor.ndim > 1]
    torch.testing.assert_close({n: new[n] for n in layers}, {n: old[n] for n in layers})


@cases("run", quick=["roadnet_n"])
def test_evaluate_agrees_with_the_recorded_predictions(record):
    """With the release's own predictions as the labels, the score is perfect."""
    outputs = record["outputs"]
    if "detections" in outputs:
        labels = voc_xml(*((name, box) for name, box, _ in outputs["detections"]), size=(160, 144))
        folder, metric = write(Path("truth/picture.xml"), labels).parent, "AP50"
    else:
        folder, metric = Path("truth", outputs["classes"][np.argmax(outputs["probabilities"])]), "accuracy"
        folder.mkdir(parents=True)
    shutil.copy(PICTURE, folder)
    assert roaddet.evaluate(weights=record["weights"], truth="truth", report=False).metrics[metric] > 0.85
