"""What loading weights does to the program that asks for it, and the keys that some weights cannot use."""

import ctypes
import pkgutil
import platform
from unittest import mock

import pytest
import torch

import roaddet
from roaddet.commands.load import running
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights
from roaddet.tasks.loading import Weights
from tests.helpers import metadata, write_image


@pytest.fixture
def cnn(tmp_path):
    save_weights(tmp_path / "cnn.pt", Classifier(classifier_metadata("cnn", ("a", "b"), (32, 32), ())))
    return tmp_path / "cnn.pt"


def test_only_a_command_tunes_the_allocator(cnn, tmp_path, monkeypatch):
    libc = mock.Mock()
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr("roaddet.core.allocator.ctypes", mock.Mock(ctypes, CDLL=lambda _: libc))
    roaddet.load(cnn, device="cpu", runtime="torch").predict(write_image(tmp_path / "a.jpg"))
    assert not libc.mallopt.called
    Weights(running(cnn, "cpu")).predictor_for_command(1)
    assert libc.mallopt.call_count == 2


def test_load_draws_none_of_the_callers_random_numbers(tmp_path):
    save_weights(tmp_path / "w.pt", build_detector(metadata("roadnet_n")))
    before = torch.get_rng_state()
    roaddet.load("w.pt").predict(write_image(tmp_path / "a.jpg"))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["combine=max"], r"several classifiers, as in weights=\[A,B\]"),
        (["fps=2"], "fps= applies to videos"),
        (["challenge=2020"], "challenge= applies to detectors"),
        (["half=true", "runtime=torch", "device=cpu"], "half= applies to torch on a GPU"),
    ],
)
def test_a_key_that_these_weights_cannot_use_is_refused(cnn, tmp_path, keys, message):
    with pytest.raises(roaddet.UserError, match=message):
        roaddet.predict(*keys, weights=cnn, source=write_image(tmp_path / "a.jpg"))


def test_half_is_taken_by_openvino_however_short_the_job(cnn):
    assert Weights(running(cnn, "cpu", half=True)).predictor(images=1).runtimes[0].name == "openvino"


def test_no_subpackage_hides_a_public_function():
    # Importing roaddet.NAME would put the subpackage in the place of the function roaddet.NAME().
    subpackages = {module.name for module in pkgutil.iter_modules(roaddet.__path__)}
    assert "commands" in subpackages
    assert subpackages.isdisjoint(roaddet.__all__)
