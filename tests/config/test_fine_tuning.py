import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import roaddet
from roaddet.config.compose import composed_yaml
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights
from tests.config.test_unused_keys import resolved
from tests.helpers import metadata


@pytest.fixture(scope="module")
def wide_d0(tmp_path_factory):
    """With three anchor ratios."""
    path = tmp_path_factory.mktemp("earlier") / "d0.pt"
    save_weights(path, build_detector(metadata("d0", (128, 256))))
    return path


def test_the_files_pixels_and_anchor_count_hold_unless_they_are_given(wide_d0):
    def chosen(keys):
        model = resolved(f"model=d0 model.pretrained={wide_d0} {keys}").model
        return model.image_size, model.square_side, model.anchors.count

    assert chosen("") == ("auto", 256, 3)
    assert chosen("data=demo") == ((128, 256), 512, 3)
    assert chosen("model.image_size=384 model.anchors.count=7") == ((384, 384), 512, 7)
    shown = yaml.safe_load(composed_yaml("train", ["model=d0", f"model.pretrained={wide_d0}"]))
    assert shown["model"]["square_side"] == 256


def test_a_classifier_keeps_its_size_and_its_segmentation():
    save_weights(Path("cnn.pt"), Classifier(classifier_metadata("cnn", ("a", "b"), (40, 48), (100,))))
    model = resolved("model=cnn model.pretrained=cnn.pt").model
    assert (model.image_size, model.segmentation) == ((40, 48), (100,))


@pytest.mark.slow
def test_another_anchor_count_is_fitted_and_the_run_outlives_its_file(wide_d0, tiny, capsys):
    Path("a.pt").write_bytes(wide_d0.read_bytes())
    keys = [key for key in tiny if not key.startswith("model.image_size")]
    keys += ["model.pretrained=a.pt", "model.anchors.count=2", "trainer.epochs=1", "data.fraction=0.4"]
    run = roaddet.train(*keys, out="run")
    assert "the prediction layers start afresh" in capsys.readouterr().out
    trained = roaddet.load(run.weights, runtime="torch").metadata
    assert (trained.image_size, len(trained.anchors.ratios)) == ((256, 256), 2)  # as the scenes are square
    assert yaml.safe_load(Path("run/resolved.yaml").read_text())["model.image_size"] == [256, 256]

    save_weights(Path("a.pt"), build_detector(metadata("d0", 384)))
    assert roaddet.train(*keys, out="run").metrics == run.metrics
    Path("a.pt").unlink()
    assert roaddet.train(resume="run").metrics == run.metrics


def test_a_mistake_does_not_wait_for_torch(wide_d0):
    program = "import sys; from roaddet.cli.main import run; print(run(sys.argv[1:]), 'torch' in sys.modules)"
    keys = "train", "model=d0", f"model.pretrained={wide_d0}", "data.folds=3"
    assert subprocess.check_output([sys.executable, "-c", program, *keys], text=True) == "2 False\n"
