import timm
import torch

from roaddet.models.factory import build_detector
from tests.helpers import metadata


def test_ssd_takes_timms_mobilenet_layer_for_layer(monkeypatch):
    source = timm.create_model("mobilenetv3_large_100")
    images = torch.randn(4, 3, 128, 128)
    with torch.no_grad():
        source(images)  # statistics that differ from the defaults
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: source)
    network = build_detector(metadata("ssd_mobilenet", anchors=None)).network
    network.load_imagenet_backbone()
    with torch.no_grad():
        torch.testing.assert_close(
            network.body(images), source.forward_features(images), atol=1e-3, rtol=1e-3
        )
