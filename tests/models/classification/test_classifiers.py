import numpy as np
import pytest
import torch

from roaddet.core.errors import UserError
from roaddet.inference.grad_cam import explain
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.contract import Targets
from tests.helpers import dark_picture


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


@pytest.mark.parametrize(
    "name", ["swin_tiny_patch4_window7_224", "deit_tiny_distilled_patch16_224", "coat_tiny"]
)
def test_networks_with_tokens_two_heads_or_several_features_train_and_are_explained_if_they_can_be(name):
    model = Classifier(classifier_metadata(name, ("a", "b"), (64, 64), ()), drop_path=0.1 * (name[0] != "c"))
    assert model(torch.zeros(2, 64, 64, 3))[0].shape == (2, 2)
    assert (explain(model.eval(), dark_picture((64, 64))) is not None) == name.startswith("swin")
