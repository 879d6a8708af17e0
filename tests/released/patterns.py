"""Tensors that follow from their name and shape, so that files of them compress to almost nothing.

The recorded outputs depend on these values. Never change them.
"""

import math
import zlib

import numpy as np
import torch

# A prime length, so that the rows of a weight differ. NumPy keeps RandomState's numbers the same for good.
_CYCLE = np.random.RandomState(0).permutation(np.arange(509) % 8 - 3.5).astype(np.float32) / 4


def pattern(name, shape):
    """Return eight levels between -1 and 1 in a repeating order, whose start depends on `name`."""
    cycle, count = np.roll(_CYCLE, zlib.crc32(name.encode())), math.prod(shape)
    return torch.from_numpy(np.tile(cycle, count // len(cycle) + 1)[:count].reshape(shape))


def parameter(name, shape, scale):
    """Return a plausible value for a tensor of a network. `scale` applies to the weights of layers."""
    if not shape:  # a norm's count of batches
        return torch.tensor(0)
    if len(shape) > 1:
        return pattern(name, shape) * scale
    centre = 0 if name.endswith(("bias", "running_mean")) else 1
    return centre + pattern(name, shape).sign() / 8
