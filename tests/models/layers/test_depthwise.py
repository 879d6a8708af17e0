import itertools

import pytest
import torch
from timm.layers import create_conv2d

from roaddet.models.layers.depthwise import DepthwiseConv2d
from tests.helpers import output_and_gradients


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "size"),
    list(itertools.product([3, 5, 7], [1, 2], ["same", ""], [(12, 16), (7, 9), (1, 2)])),
)
def test_equal_to_the_plain_convolution(kernel, stride, padding, size):
    torch.manual_seed(0)
    plain = create_conv2d(16, 16, kernel, stride=stride, padding=padding, depthwise=True)
    features = torch.randn(2, 16, *size).to(memory_format=torch.channels_last).requires_grad_()
    expected = output_and_gradients(plain, features)
    torch.testing.assert_close(
        output_and_gradients(DepthwiseConv2d(plain), features), expected, rtol=1e-4, atol=1e-4
    )
    with torch.autocast("cpu", torch.bfloat16):
        rounded = output_and_gradients(DepthwiseConv2d(plain), features)
    assert rounded[0].dtype == torch.bfloat16
    assert all((a - b).norm() < 0.02 * b.norm() for a, b in zip(rounded, expected, strict=True))
