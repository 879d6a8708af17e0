import numpy as np
import pytest
import torch

import roaddet
from roaddet.models.detection.roadnet import SIZES
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights
from tests.helpers import assert_same_tensors, metadata, tensors_in


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_decoding_by_hand():
    detector = build_detector(metadata("roadnet_n", (128, 256)))
    logits, offsets = torch.full((1, 512 + 128 + 32, 4), -9.0), torch.zeros(1, 512 + 128 + 32, 4)
    middle, coarse = 512 + 2 * 16 + 3, 512 + 128 + 1 * 8 + 7  # centred on (56, 40) and (240, 48)
    logits[0, middle, 1], offsets[0, middle] = 1, torch.tensor([0.25, 0, np.log(3), np.log(1 / 8)])
    logits[0, coarse, 3] = 0
    boxes, _, labels = detector.decode((logits, offsets))
    np.testing.assert_allclose(boxes[0, :2], [[-24, 36, 168, 44], [176, -16, 304, 112]], atol=1e-4)
    assert labels[0, :2].tolist() == [1, 3]


@pytest.mark.parametrize("architecture", SIZES)
def test_the_backbone_is_tapped_at_strides_4_to_32_and_the_stem_ends_at_4(architecture):
    with torch.device("meta"):
        detector = build_detector(metadata(architecture, (128, 256))).eval()
        images = torch.zeros(1, 3, 128, 256)
    assert [level.shape[-1] for level in detector.backbone(images)] == [64, 32, 16, 8]
    assert torch.nn.Sequential(*detector.stem())(images).shape[-1] == 64


def test_attention_starts_as_an_identity_and_then_reaches_across_the_image():
    attention = build_detector(metadata("roadnet_n")).network.context.eval()
    features = torch.randn(1, 64, 3, 20, requires_grad=True)
    assert torch.equal(attention(features), features)
    torch.nn.init.ones_(attention.merge[1].weight)
    attention(features)[0, :, 0, 0].sum().backward()
    assert features.grad[0, :, 2, 19].abs().sum() > 0


def test_a_pretrained_stem_stays_as_it_is_in_a_short_run_and_the_rest_learns(tiny, tmp_path):
    save_weights(tmp_path / "first.pt", build_detector(metadata("roadnet_n")))
    run = roaddet.train(*tiny, "model=roadnet_n", "model.pretrained=first.pt", "trainer.epochs=1")
    first, learnt = tensors_in(tmp_path / "first.pt"), tensors_in(run.weights)
    stem = tuple(f"network.backbone.{layer}." for layer in ("conv_stem", "bn1", "blocks.0"))
    assert_same_tensors(
        *({k: v for k, v in state.items() if k.startswith(stem)} for state in (first, learnt))
    )
    for name in ("conv.weight", "bn1.running_mean"):
        assert not torch.equal(*(state[f"network.backbone.blocks.1.0.{name}"] for state in (first, learnt)))
    assert roaddet.load(run.weights, runtime="torch").metadata.anchors is None
