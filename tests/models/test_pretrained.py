"""The published files are stood in for by generated ones of the same layout, so no test needs a network."""

import hashlib
import urllib.error

import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants as hub
from torch.hub import download_url_to_file

from roaddet.core.errors import UserError
from roaddet.models.detection.effdet_import import effdet
from roaddet.models.downloads import fetch_state_dict
from roaddet.models.factory import build_detector
from roaddet.models.pretrained import load_pretrained
from roaddet.models.weights import save_weights
from tests.helpers import assert_same_tensors, metadata

STOCK_MODELS = {
    "d0": lambda: effdet.create_model("tf_efficientdet_d0", pretrained_backbone=False),
    "retinanet_resnet50": lambda: torchvision.models.detection.retinanet_resnet50_fpn_v2(),
}
FINAL_LAYERS = {
    "d0": ["class_net.predict.conv_pw", "box_net.predict.conv_pw"],
    "retinanet_resnet50": ["head.classification_head.cls_logits", "head.regression_head.bbox_reg"],
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    return tmp_path / "hub/checkpoints"


def randomised(model):
    return {
        name: torch.rand(t.shape) if t.is_floating_point() else t for name, t in model.state_dict().items()
    }


def names_that_differ(network, state):
    return [name for name, tensor in network.state_dict().items() if not torch.equal(tensor, state[name])]


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("architecture", STOCK_MODELS)
def test_coco_weights_fill_all_but_the_final_prediction_layers(cache, architecture, by_path):
    detector, coco = build_detector(metadata(architecture)), randomised(STOCK_MODELS[architecture]())
    assert len(coco[FINAL_LAYERS[architecture][0] + ".bias"]) in (9 * 90, 9 * 91)
    path = cache / detector.network.coco_url.rpartition("/")[2]
    torch.save(coco, path, _use_new_zipfile_serialization=False)  # the format of files from before torch 1.6
    load_pretrained(detector, str(path) if by_path else "coco")
    assert set(detector.network.state_dict()) == set(coco)
    expected = [f"{layer}.{part}" for layer in FINAL_LAYERS[architecture] for part in ("weight", "bias")]
    assert names_that_differ(detector.network, coco) == expected


def test_a_download_is_checked_against_the_hash_in_its_name(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "download_url_to_file", download_url_to_file)
    torch.save({"weight": torch.ones(2)}, wrong := tmp_path / "w-00000000.pth")
    with pytest.raises(RuntimeError, match="invalid hash"):
        fetch_state_dict(wrong.as_uri())
    assert not list(cache.iterdir())
    right = wrong.rename(tmp_path / f"w-{hashlib.sha256(wrong.read_bytes()).hexdigest()[:8]}.pth")
    assert fetch_state_dict(right.as_uri())["weight"].tolist() == [1, 1]


@pytest.mark.parametrize(("given", "used"), [(10, 10), (10**10, 86_400)])
def test_the_hubs_timeout_fits_the_systems_timers(monkeypatch, given, used):
    def report_the_timeout():
        raise TimeoutError(f"after {hub.HF_HUB_ETAG_TIMEOUT} s")

    detector = build_detector(metadata("roadnet_n"))
    monkeypatch.setattr(hub, "HF_HUB_ETAG_TIMEOUT", given)
    monkeypatch.setattr(detector.network, "load_imagenet_backbone", report_the_timeout)
    with pytest.raises(UserError, match=f"after {used} s"):
        load_pretrained(detector, "imagenet")


def test_vgg19_takes_torchvisions_imagenet_file(cache):
    with torch.device("meta"):
        features = torchvision.models.vgg19().features
    state = randomised(features)
    torch.save({f"features.{name}": tensor for name, tensor in state.items()}, cache / "vgg19-dcbb9e9d.pth")
    detector = build_detector(metadata("retinanet_vgg19"))
    load_pretrained(detector, "imagenet")
    assert_same_tensors(dict(detector.network.backbone.body.state_dict()), state)


@pytest.mark.parametrize(
    ("architecture", "part"),
    [
        ("roadnet_n", "backbone"),
        ("roadnet_s", "backbone"),
        ("d0", "backbone"),
        ("retinanet_resnet50", "backbone.body"),
    ],
)
def test_imagenet_weights_fill_the_backbone(monkeypatch, architecture, part):
    create, state = timm.create_model, {}

    def create_offline(name, pretrained):
        assert pretrained
        model = create(name)
        state.update(randomised(model))
        model.load_state_dict(state)
        return model

    detector = build_detector(metadata(architecture))
    monkeypatch.setattr(timm, "create_model", create_offline)
    load_pretrained(detector, "imagenet")
    assert names_that_differ(detector.network.get_submodule(part), state) == []


@pytest.mark.parametrize(
    ("architecture", "source", "message"),
    [
        ("d0", "coco", r"(?s)tf_efficientdet_d0.*no route.*=imagenet.*=FILE.*=none"),
        ("retinanet_vgg19", "imagenet", r"(?s)no route.*Use model.pretrained=FILE.*=none"),
        ("retinanet_vgg19", "coco", r"no COCO weights.*=imagenet"),
    ],
)
def test_weights_that_cannot_be_had_stop_the_run_and_name_the_alternatives(architecture, source, message):
    with pytest.raises(UserError, match=message):
        load_pretrained(build_detector(metadata(architecture)), source)


def test_another_models_file_is_refused(tmp_path):
    torch.save(STOCK_MODELS["d0"]().state_dict(), tmp_path / "d0.pth")
    with pytest.raises(UserError, match="does not hold a whole d1"):
        load_pretrained(build_detector(metadata("d1")), str(tmp_path / "d0.pth"))


@pytest.mark.parametrize(("classes", "kept"), [("ab", {0: 0, 1: 1}), ("cba", {1: 1, 2: 0}), ("xy", {})])
@pytest.mark.parametrize("architecture", ["d0", "roadnet_n"])
def test_our_own_weights_keep_what_they_know_of_each_class_by_name(tmp_path, architecture, classes, kept):
    earlier = build_detector(metadata(architecture, classes=("a", "b"))).eval()
    for layer in earlier.network.logit_layers + earlier.network.offset_layers:
        earlier.network.get_parameter(f"{layer}.bias").data.normal_()
    save_weights(tmp_path / "best.pt", earlier)
    detector = build_detector(metadata(architecture, classes=tuple(classes))).eval()
    load_pretrained(detector, str(tmp_path / "best.pt"))

    images = torch.randint(256, (1, 128, 128, 3))
    (logits, offsets), (earlier_logits, earlier_offsets) = detector(images), earlier(images)
    same = {
        new: old
        for new in range(len(classes))
        for old in range(2)
        if torch.allclose(logits[..., new], earlier_logits[..., old])
    }
    assert (same, torch.equal(offsets, earlier_offsets)) == (kept, bool(kept))
