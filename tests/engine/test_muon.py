import copy

import pytest
import torch
from torch import nn

from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.engine.optim.muon import Muon, orthogonalise
from roaddet.engine.optim.optimizers import build_optimizer
from roaddet.models.factory import build_detector
from tests.helpers import assert_same_tensors, metadata


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def muon_of(weights, others=(), dtype=torch.float32):
    groups = [{"params": weights, "orthogonal": True}, {"params": list(others)}]
    return Muon([group | {"lr": 0.02, "weight_decay": 0.1} for group in groups], 0.9, dtype)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrices = torch.randn(3, *shape) * torch.tensor([1e-3, 1, 50])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalise(matrices) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert 0.65 < values.min() < values.max() < 1.25
    torch.testing.assert_close(core, torch.diag_embed(values), atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_steps_equal_torchs_muon_on_the_flattened_kernels_and_its_adamw_on_the_rest(dtype):
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (16, 6, 1, 1)]
    kernels = [nn.Parameter(torch.randn(shape).to(memory_format=torch.channels_last)) for shape in shapes]
    matrices = [nn.Parameter(kernel.detach().flatten(1).clone()) for kernel in kernels]
    first = [matrix.detach().clone() for matrix in matrices]
    bias, their_bias = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    optimizers = [
        muon_of(kernels, [bias], dtype),
        torch.optim.Muon(matrices, 0.02, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([their_bias], 0.02, weight_decay=0.1),
    ]
    for _ in range(4):
        bias.grad = their_bias.grad = torch.randn(3)
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(bias, their_bias)
    for kernel, matrix, start in zip(kernels, matrices, first, strict=True):
        assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()


def test_a_skipped_step_changes_neither_weights_nor_momentum():
    kernel = nn.Parameter(torch.randn(4, 4, 1, 1))
    muon = muon_of([kernel])
    kernel.grad = torch.randn_like(kernel)
    muon.step()
    before = copy.deepcopy((kernel, muon.state[kernel]))
    kernel.grad, muon.found_inf = torch.full_like(kernel, torch.nan), torch.tensor(1.0)
    muon.step()
    assert_same_tensors((kernel, muon.state[kernel]), before)


def test_muon_leaves_the_first_the_depthwise_and_the_last_layers_to_adamw():
    detector = build_detector(metadata("roadnet_n"))
    settings = load_settings("train", TrainSettings, ["optim=muon"]).optim
    groups = build_optimizer(detector, settings, detector.backbone, 0.5).param_groups
    group_of = {
        p: (group.get("orthogonal", False), group["lr_factor"]) for group in groups for p in group["params"]
    }
    assert len(group_of) == len(list(detector.parameters()))
    expected = {
        "backbone.conv_stem": (False, 0.125),
        "backbone.blocks.1.0.conv": (True, 0.5),
        "towers.0.0.0": (True, 1),
        "context.position": (False, 0.25),
        "logits": (False, 0.25),
    }
    assert {name: group_of[detector.network.get_parameter(f"{name}.weight")] for name in expected} == expected
