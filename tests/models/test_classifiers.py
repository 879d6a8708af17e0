import numpy as np
import pytest
import timm
import torch

from roaddet.augment.patches import PatchAugmentation, evidently_lack_direction
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.errors import UserError
from roaddet.inference.grad_cam import explain
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.classification.trees import Trees, new_estimator
from roaddet.models.contract import Targets
from roaddet.models.detection import cascade
from roaddet.models.factory import build_detector
from tests.helpers import dark_picture, metadata


def classifier(network, side=64, segmentation=(), classes=("a", "b", "c")):
    return Classifier(classifier_metadata(network, classes, (side, side), segmentation))


def test_the_plain_networks_have_the_papers_sizes():
    with torch.device("meta"):
        sizes = {n: sum(p.numel() for p in classifier(n, 224).parameters()) for n in ("cnn_large", "vgg19")}
    assert sizes["cnn_large"] / sizes["vgg19"] == pytest.approx(0.25, abs=0.02)
    filters = [
        layer.out_channels for layer in classifier("cnn").modules() if isinstance(layer, torch.nn.Conv2d)
    ]
    assert filters == [16, 32, 64]


def test_segmentation_cuts_the_input_into_flat_greys():
    plain, segmenting = classifier("cnn"), classifier("cnn", segmentation=(50, 150))
    segmenting.load_state_dict(plain.state_dict())
    greys = torch.tensor([0, 50, 51, 150, 151, 255, 9, 99], dtype=torch.uint8)
    expected = torch.tensor([0, 0, 127.5, 127.5, 255, 255, 0, 127.5])
    given, flat = (row.repeat(8)[None, None, :, None].expand(1, 64, 64, 3) for row in (greys, expected))
    torch.testing.assert_close(segmenting.features(given), plain.features(flat))


def test_the_loss_weighs_each_image_by_its_class():
    model = classifier("cnn")
    model.class_weights = torch.tensor([1.0, 3.0, 1.0])
    loss = model.loss((torch.zeros(2, 3),), Targets(None, torch.tensor([0, 1]), None))
    assert (loss.terms["class"].item(), loss.normaliser.item()) == pytest.approx((4 * np.log(3), 2))


@pytest.mark.parametrize("name", ["resnet19", "resnet18.nonsense", "hf-hub:timm/resnet18.a1_in1k"])
def test_a_name_that_timm_lacks_is_refused(name):
    with pytest.raises(UserError, match="timm has no"):
        classifier(name)


def test_grad_cam_is_bright_where_the_evidence_is():
    model = classifier("cnn").eval()
    for parameter in model.parameters():
        torch.nn.init.constant_(parameter, 0.01 * (parameter.ndim > 1))
    model.network.classifier[-1].weight.data[1:] = 0
    explanation = explain(model, dark_picture((64, 64), (40, 8, 56, 24)))
    assert explanation.heat[1:3, 5:7].min() > 0.5
    assert explanation.heat[5:, :3].max() == 0
    assert (explanation.first_maps.shape, explanation.last_maps.shape) == ((6, 64, 64), (6, 8, 8))


def test_float64_thresholds_are_rounded_down():
    trees = Trees()
    exact = torch.tensor([1 - 2**-30, 1, 1 + 2**-30], dtype=torch.float64)
    trees.load_state_dict(trees.state_dict() | {"thresholds": exact, "depth": torch.tensor(0)})
    assert (trees.thresholds.dtype, trees.thresholds.tolist()) == (torch.float32, [1 - 2**-24, 1, 1])


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("learner", ["forest", "bagging", "boosting"])
def test_trees_as_tensors_give_scikit_learns_probabilities(learner, count):
    features = np.random.default_rng(0).normal(size=(120, 200)).astype(np.float32)
    estimator = new_estimator(learner, 7, 0, 1).fit(features[:80], features[:80, :count].argmax(axis=1))
    fitted, loaded = Trees(), Trees()
    fitted.take(estimator)
    loaded.load_state_dict(fitted.state_dict())
    sums = loaded(torch.from_numpy(features))
    np.testing.assert_allclose(
        sums.softmax(dim=1) if learner == "boosting" else sums, estimator.predict_proba(features), atol=1e-6
    )


def test_a_windows_features_are_the_histograms_of_its_nine_parts():
    codes = cascade.pattern_codes(np.random.default_rng(0).integers(256, size=(64, 128, 3), dtype=np.uint8))
    integral, every = cascade.integral_histogram(codes), torch.arange(cascade.FEATURE_COUNT)
    actual = cascade.window_features(integral, torch.tensor([[5, 2, 14, 8]]), every)[0]
    parts = [codes[:, top : top + 8, left : left + 12] for top in (8, 16, 24) for left in (20, 32, 44)]
    expected = np.concatenate([np.bincount(part.ravel(), minlength=118) / 96 for part in parts])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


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


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("negative", "positive"), True),
        (("crack", "No Crack"), True),
        (("Cracked", "Non-cracked"), True),
        (("D00", "undamaged"), False),
        (("north", "east"), False),
        (("縦", "横"), False),
        (("alligator", "longitudinal", "none"), False),
    ],
)
def test_quarter_turns_are_the_default_only_for_damaged_against_undamaged(classes, expected):
    assert evidently_lack_direction(classes) == expected


@pytest.mark.parametrize("turns", [False, True])
def test_a_crack_keeps_its_direction_without_quarter_turns(turns):
    sample = Sample(dark_picture((90, 60), (40, 0, 50, 60)), np.zeros((1, 4)), np.array([1]))
    augmentation = PatchAugmentation((48, 64), Policy([]), 0.5, turns, (0.9, 1.1), 0.1)
    results = [augmentation(sample, np.random.default_rng(seed)) for seed in range(20)]
    assert {(each.image.shape, each.labels[0]) for each in results} == {((48, 64, 3), 1)}
    assert {bool((each.image[..., 0] > 137).all(axis=0).any()) for each in results} == {True, not turns}


@pytest.mark.parametrize(
    "name", ["swin_tiny_patch4_window7_224", "deit_tiny_distilled_patch16_224", "coat_tiny"]
)
def test_networks_with_tokens_two_heads_or_several_features_train_and_are_explained_if_they_can_be(name):
    model = Classifier(classifier_metadata(name, ("a", "b"), (64, 64), ()), drop_path=0.1 * (name[0] != "c"))
    assert model(torch.zeros(2, 64, 64, 3))[0].shape == (2, 2)
    assert (explain(model.eval(), dark_picture((64, 64))) is not None) == name.startswith("swin")
