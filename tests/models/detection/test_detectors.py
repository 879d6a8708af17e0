from itertools import product

import numpy as np
import pytest
import torch

from roaddet.core.boxes import pairwise_iou
from roaddet.engine.performance.precision import autocast, choose_precision
from roaddet.inference.predictor import Predictor
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.contract import Targets
from roaddet.models.detection.effdet_import import effdet
from roaddet.models.factory import build_detector
from roaddet.models.weights import load_model, save_weights
from tests.helpers import assert_same_tensors, metadata

CPU = torch.device("cpu")
FAMILIES = ["d0", "retinanet_resnet50", "retinanet_vgg19"]
LARGER = ["d1", "d2", "d3", *(pytest.param(f"d{n}", marks=pytest.mark.slow) for n in range(4, 8))]
ROADNETS = [f"roadnet_{size}" for size in "nsml"]


def targets_of(*boxes, label=1, image=0):
    labels, images = (torch.full((len(boxes),), value) for value in (label, image))
    return Targets(torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4), labels, images)


def learn(detector, optimizer, images, targets, dtype=torch.float32):
    optimizer.zero_grad()
    with autocast(CPU, dtype):
        outputs = detector(images)
    loss = detector.loss(outputs, targets)
    total = sum(loss.terms.values()) / loss.normaliser.clamp(min=1)
    total.backward()
    optimizer.step()
    return total.item()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("architecture", [*FAMILIES, *LARGER, *ROADNETS, "ssd_mobilenet"])
def test_each_model_trains_a_step_and_reloads(tmp_path, architecture):
    detector = build_detector(metadata(architecture, (128, 256))).place_on(CPU)
    images = torch.randint(256, (2, 128, 256, 3), dtype=torch.uint8)
    optimizer = torch.optim.SGD(detector.parameters(), 1e-3)
    assert np.isfinite(learn(detector, optimizer, images, targets_of([20, 40, 200, 70])))
    assert [
        name for name, p in detector.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []

    save_weights(tmp_path / "w.pt", detector)
    reloaded = load_model(tmp_path / "w.pt").place_on(CPU)
    assert reloaded.metadata == detector.metadata
    with torch.no_grad():
        outputs = detector.eval()(images)
        assert_same_tensors(reloaded(images), outputs)
    assert outputs[0].shape == (2, len(detector.anchors), 4)


@pytest.mark.parametrize(
    ("architecture", "loss", "lr"),
    [
        ("roadnet_n", "aligned", 5e-3),
        ("d0", "aligned", 5e-3),
        ("d0", "focal", 5e-3),
        ("ssd_mobilenet", "aligned", 5e-3),
        pytest.param("retinanet_resnet50", "aligned", 3e-4, marks=pytest.mark.slow),
        pytest.param("retinanet_vgg19", "focal", 1e-4, marks=pytest.mark.slow),
    ],
)
def test_each_family_overfits_one_wide_flat_box(architecture, loss, lr):
    image = np.random.default_rng(0).integers(60, size=(128, 256, 3), dtype=np.uint8)
    image[80:104, 40:190] = 255
    detector = build_detector(metadata(architecture, (128, 256)), loss).place_on(CPU)
    optimizer = torch.optim.AdamW(detector.parameters(), lr, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=100, pct_start=0.1)
    images, targets = torch.from_numpy(image)[None], targets_of([40, 80, 190, 104])
    for _ in range(100):
        learn(detector, optimizer, images, targets, choose_precision("auto", CPU))
        schedule.step()

    twice_the_size = image.repeat(2, axis=0).repeat(2, axis=1)
    best = Predictor(TorchRuntime(detector.eval())).predict(twice_the_size, threshold=0.001).best(1)
    assert best.names == ["D10"]
    assert pairwise_iou(best.boxes, np.array([[80, 160, 380, 208]])).item() > 0.75


@pytest.mark.parametrize(
    ("architecture", "loss"),
    [*product(FAMILIES, ["aligned", "focal"]), ("roadnet_n", "aligned"), ("ssd_mobilenet", "aligned")],
)
def test_a_batch_without_boxes_teaches_background_only(architecture, loss):
    detector = build_detector(metadata(architecture), loss)
    result = detector.loss(detector(torch.randint(256, (1, 128, 128, 3))), targets_of())
    assert (result.normaliser, result.terms["box"]) == (0, 0)
    assert 0 < result.terms["class"] < np.inf


@pytest.mark.parametrize("architecture", ["d0", pytest.param("d6", marks=pytest.mark.slow)])
def test_our_modules_compute_what_effdets_do(architecture):
    ours = build_detector(metadata(architecture, (128, 256))).double()
    config = effdet.get_efficientdet_config(f"tf_efficientdet_{architecture}")
    config.update(image_size=(128, 256), num_classes=4, anchor_scale=3.0, backbone_args={})
    config.aspect_ratios = ours.metadata.anchors.ratios
    stock = effdet.EfficientDet(config, pretrained_backbone=False).double()
    for name, parameter in stock.named_parameters():
        if "edge_weights" in name:
            parameter.data.uniform_(-0.2, 2)
    ours.network.load_state_dict(stock.state_dict())

    images = torch.randn(8, 3, 128, 256, dtype=torch.float64)
    expected = [
        torch.cat([level.permute(0, 2, 3, 1).reshape(8, -1, 4) for level in h], 1) for h in stock(images)
    ]
    actual = ours.network(images)
    torch.testing.assert_close(list(actual), expected)
    for outputs in (actual, expected):
        sum(output.square().mean() for output in outputs).backward()
    gradients = [{name: p.grad for name, p in model.named_parameters()} for model in (ours.network, stock)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(
        ours.anchors.float(), effdet.anchors.Anchors.from_config(config).boxes[:, [1, 0, 3, 2]]
    )


def test_decoding_by_hand():
    detector = build_detector(metadata())
    logits, offsets = (
        torch.full((1, len(detector.anchors), 4), -9.0),
        torch.zeros(1, len(detector.anchors), 4),
    )
    anchor = 9 * (16 * 2 + 3) + 2  # row 2, column 3, the smallest size, the wide ratio: 60 x 9.6 at (28, 20)
    logits[0, anchor, 3], offsets[0, anchor] = 0, torch.tensor([0.1, -0.5, np.log(2), 0])
    boxes, scores, labels = detector.decode((logits, offsets))
    assert boxes[0, 0].tolist() == pytest.approx([-26, 10.4, 94, 20], abs=1e-4)
    assert (scores[0, 0], labels[0, 0]) == (0.5, 3)
