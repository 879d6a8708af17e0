"""Each stand-in against the layer that it replaces."""

import pytest
import torch
from timm.layers import create_pool2d
from timm.models.efficientnet import SqueezeExcite
from torch._subclasses.fake_tensor import FakeTensorMode

from roaddet.models.factory import build_detector
from roaddet.models.layers.fast_layers import fast_equivalent
from tests.helpers import metadata, output_and_gradients


@pytest.mark.parametrize("size", [(12, 16), (7, 9), (2, 2), (2, 5), (1, 4)])
@pytest.mark.parametrize(
    "build",
    [lambda: SqueezeExcite(8), lambda: create_pool2d("max", 3, 2, padding="same")],
    ids=["squeeze-excite", "max-pool"],
)
def test_outputs_and_gradients_equal_timms(build, size):
    torch.manual_seed(0)
    stock = build()
    # Below zero, where padding with zeros would win the maximum.
    features = (torch.randn(2, 8, *size) - 2).to(memory_format=torch.channels_last).requires_grad_()
    expected = output_and_gradients(stock, features)
    for training in (True, False):
        torch.testing.assert_close(
            output_and_gradients(fast_equivalent(stock).train(training), features), expected
        )


@pytest.fixture
def _cuda_autocast():
    """`torch.autocast` turns itself off without a GPU. Its rules still apply to fake CUDA tensors."""
    torch.set_autocast_enabled("cuda", True)
    yield
    torch.set_autocast_enabled("cuda", False)
    torch.clear_autocast_cache()


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch, but no GPU")
@pytest.mark.usefixtures("_cuda_autocast")
@pytest.mark.parametrize("architecture", ["roadnet_n", "d0"])
def test_the_pyramid_stays_in_16_bits_on_a_gpu(architecture):
    network, types = build_detector(metadata(architecture)).network, set()
    for block in network.blocks():
        for module in block.modules():
            module.register_forward_pre_hook(lambda _, inputs: types.add(getattr(inputs[0], "dtype", None)))
    with FakeTensorMode(), torch.no_grad():
        state = {
            name: torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")
            for name, tensor in (*network.named_parameters(), *network.named_buffers())
        }
        torch.func.functional_call(network, state, torch.empty(2, 3, 128, 128, device="cuda"))
    assert types - {None} == {torch.float16}
