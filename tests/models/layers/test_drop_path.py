import pytest
import torch

from roaddet.models.factory import build_detector
from roaddet.models.layers.fast_layers import StochasticDepth
from roaddet.models.layers.norms import batch_norms, freeze_norms
from tests.helpers import metadata


@pytest.mark.parametrize(("architecture", "branches"), [("retinanet_resnet50", 16), ("ssd_mobilenet", 10)])
def test_stochastic_depth_acts_in_training_alone_and_leaves_the_weights_file_as_it_is(architecture, branches):
    plain, dropping = (build_detector(metadata(architecture), drop_path=rate).eval() for rate in (0, 0.6))
    for norm in batch_norms(plain):
        torch.nn.init.constant_(norm.weight, 0.9)  # ResNet's branches start at zero
    assert list(dropping.state_dict()) == list(plain.state_dict())
    dropping.load_state_dict(plain.state_dict())
    rates = [1 - layer.survival.item() for layer in dropping.modules() if isinstance(layer, StochasticDepth)]
    assert rates == pytest.approx(torch.linspace(0, 0.6, branches)[1:].tolist(), abs=1e-6)

    torch.manual_seed(0)
    twice = torch.randint(256, (1, 128, 128, 3)).expand(2, -1, -1, -1)
    with torch.no_grad():
        torch.testing.assert_close(dropping(twice), plain(twice), rtol=0, atol=0)
        for model in (plain, dropping):
            freeze_norms(model.train())
            seen = []
            last = [layer for layer in model.backbone.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
            last.register_forward_hook(lambda _, __, output, seen=seen: seen.append(output))
            model(twice)
            gap = (seen[0][0] - seen[0][1]).norm() / seen[0][0].norm()
            assert gap > 0.01 if model is dropping else gap < 1e-4
