"""Each fast path of a training step against the plain one."""

import copy
from functools import partial

import pytest
import torch
from timm.utils import ModelEmaV3
from torch import nn

import roaddet
from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.engine import run as training_run
from roaddet.engine.build import Execution, build_model, build_train_step
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.loader import MicroBatch
from roaddet.engine.optim.ema import ModelEma
from roaddet.engine.optim.optimizers import build_optimizer
from roaddet.engine.performance.compilation import compile_blocks
from roaddet.engine.performance.cuda_graphs import capture_cuda_graphs
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.train_step import TrainStep
from roaddet.models.contract import Targets
from roaddet.models.factory import build_detector
from roaddet.models.layers.gradient_checkpointing import enable_checkpointing
from roaddet.tasks.contract import find_task
from tests.helpers import assert_same_tensors, metadata, tensors_in

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
BOXES = torch.tensor([[20.3, 30.1, 201, 55], [5.2, 9.7, 31, 120], [100.4, 60.2, 160.1, 110.7]])


def micro_batch(seed, box_count=3, height=128):
    images = torch.randint(256, (4, height, 256, 3), generator=torch.Generator().manual_seed(seed))
    return MicroBatch(
        images.byte(), Targets(BOXES[:box_count], torch.arange(box_count), torch.arange(box_count))
    )


def step_of(detector, device, optim="sgd", scale_loss=False):
    settings = load_settings("train", TrainSettings, [f"optim={optim}"]).optim
    optimizer = build_optimizer(detector.place_on(device), settings, detector.backbone, 1.0)
    return TrainStep(detector, optimizer, 0.9, 10, DistributedContext(device), scale_loss)


def flat(tensors):
    return torch.cat([tensor.detach().flatten().float() for tensor in tensors])


@pytest.fixture(autouse=True)
def _seeded_and_exact(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    yield
    torch.compiler.reset()


def test_the_average_equals_timms():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    ours, timms = ModelEma(model, 0.8), ModelEmaV3(model, 0.8, use_warmup=True)
    for count in range(1, 20):
        model(torch.randn(4, 3))
        model[0].weight.data += torch.randn(3, 3)
        ours.update(count)
        timms.update(model, count)
        torch.testing.assert_close(ours.model.state_dict(), timms.module.state_dict())


@pytest.mark.parametrize(
    ("architecture", "loss"),
    [
        ("roadnet_n", "aligned"),
        pytest.param("d0", "aligned", marks=pytest.mark.slow),
        pytest.param("retinanet_vgg19", "focal", marks=pytest.mark.slow),
    ],
)
def test_forward_pass_assignment_and_loss_trace_without_a_graph_break(architecture, loss):
    detector = build_detector(metadata(architecture, (128, 256)), loss).place_on(CPU)

    def total_loss(images, targets):
        result = detector.loss(detector(images), targets)
        return sum(result.terms.values()) / result.normaliser

    traced = torch.compile(total_loss, backend="eager", fullgraph=True)
    assert traced(*micro_batch(0)).item() == pytest.approx(total_loss(*micro_batch(0)).item())


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("architecture", "loss", "optim", "dtype"),
    [
        ("roadnet_n", "aligned", "muon", torch.bfloat16),
        ("d0", "aligned", "adamw", torch.bfloat16),
        ("d0", "focal", "sgd", torch.float16),
    ],
)
def test_an_update_never_waits_for_the_gpu(architecture, loss, optim, dtype):
    detector = build_detector(metadata(architecture, (128, 256)), loss)
    train_step = step_of(detector, CUDA, optim, scale_loss=dtype == torch.float16)
    capture_cuda_graphs(detector, dtype)
    task = TaskRunner(find_task("detection"), None, [], DistributedContext(CUDA), dtype)
    images, targets = micro_batch(0)
    pinned = MicroBatch(images.pin_memory(), Targets(*(tensor.pin_memory() for tensor in targets)))
    train_step.update([pinned], task.loss, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        report = train_step.update([pinned], task.loss, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert report.read()["box"] > 0


def compile_with(backend, function, options, compile=torch.compile, **keys):
    options = options if backend == "inductor" else None
    return compile(function, backend=backend, fullgraph=True, options=options, **keys)


def compile_and_checkpoint(detector, compiled=3):
    compile_blocks(detector.blocks()[:compiled])
    for block in detector.blocks():
        enable_checkpointing(block)


def assert_learns_like_the_plain_network(architecture, loss, device, speed_up):
    plain = build_detector(metadata(architecture, (128, 256)), loss).to(device)
    before, fast = flat(plain.parameters()), copy.deepcopy(plain)
    steps = [step_of(detector, device) for detector in (plain, fast)]
    speed_up(fast)
    task = TaskRunner(find_task("detection"), None, [], DistributedContext(device), torch.float32)
    steps[1].warm_up([micro_batch(9)], task.loss)
    for step, box_count in enumerate([3, 0, 1]):
        micro_batches = [micro_batch(step, box_count), micro_batch(5 + step, 2)][: 1 + step % 2]
        expected, actual = (each.update(micro_batches, task.loss, 1e-4).read() for each in steps)
        assert actual == pytest.approx(expected, rel=1e-2)
    change = flat(plain.parameters()) - before
    assert (flat(fast.parameters()) - before - change).norm() < 0.05 * change.norm()
    torch.testing.assert_close(flat(fast.buffers()), flat(plain.buffers()), rtol=1e-2, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "loss", "backend"), [("roadnet_n", "aligned", "inductor"), ("d0", "focal", "aot_eager")]
)
def test_a_whole_compiled_network_learns_what_the_plain_one_does(architecture, loss, backend, monkeypatch):
    """D0 is traced in both directions, but generating its code would take minutes."""
    monkeypatch.setattr(torch, "compile", partial(compile_with, backend))
    assert_learns_like_the_plain_network(
        architecture, loss, CPU, partial(compile_and_checkpoint, compiled=None)
    )


def test_a_run_that_prepares_its_kernels_ends_with_the_same_weights(tiny, monkeypatch, capsys):
    keys = [*tiny, "trainer.device=cpu", "trainer.epochs=1", "model.drop_path=0.2"]
    plain, seen, warm_up = roaddet.train(*keys), [], TrainStep.warm_up
    monkeypatch.setattr(training_run, "plan_execution", lambda *_: Execution(1, False, False, False, True))
    monkeypatch.setattr(
        TrainStep, "warm_up", lambda *a: seen.append(torch.backends.cudnn.benchmark) or warm_up(*a)
    )
    prepared = roaddet.train(*keys)
    assert (seen, torch.backends.cudnn.benchmark) == ([True], False)
    assert "with cuDNN autotuning" in capsys.readouterr().out
    assert_same_tensors(tensors_in(prepared.out / "last.pt"), tensors_in(plain.out / "last.pt"))


def replay(detector):
    capture_cuda_graphs(detector, torch.float32)


def graph_stand_in(function, examples, warm_up_passes):
    """As a CUDA graph does, it reads the example tensors, and writes every gradient into one buffer."""
    images, *parameters = examples
    buffers = [torch.empty_like(parameter) for parameter in parameters]
    function(*examples)

    class Replay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, new_images, *_):
            images.copy_(new_images)
            torch._foreach_zero_(buffers)  # the passes share their memory
            with torch.enable_grad():
                ctx.outputs = function(*examples)
            return tuple(output.detach() for output in ctx.outputs)

        @staticmethod
        def backward(ctx, *gradients):
            torch._foreach_copy_(buffers, torch.autograd.grad(ctx.outputs, parameters, gradients))
            return None, *(buffer.detach() for buffer in buffers)

    return Replay.apply


def test_pieces_add_up_although_a_graph_reuses_its_buffers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", graph_stand_in)
    assert_learns_like_the_plain_network("roadnet_n", "aligned", CPU, replay)


def compile_and_replay(detector):
    compile_blocks(detector.blocks()[:3])
    replay(detector)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "speed_up",
    [replay, compile_and_replay, compile_and_checkpoint],
)
def test_graphs_and_compiled_blocks_learn_what_the_plain_network_does(speed_up):
    assert_learns_like_the_plain_network("d0", "focal", CUDA, speed_up)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "keys", ["model.freeze_stem=true model.drop_path=0", "model.freeze_stem=false model.drop_path=0.2"]
)
def test_roadnets_gradients_in_bf16_are_the_same_from_graphs(keys):
    """With a frozen stem in the short run, and with stochastic depth in the long one."""
    settings = load_settings("train", TrainSettings, keys.split())
    task, gradients = (
        TaskRunner(find_task("detection"), None, [], DistributedContext(CUDA), torch.bfloat16),
        [],
    )
    for graphs in (False, True):
        detector = build_model(
            find_task("detection"),
            settings,
            metadata("roadnet_n", (128, 256)),
            [],
            DistributedContext(CUDA),
            pretrained=False,
        )
        build_train_step(
            settings, detector, torch.bfloat16, Execution(1, False, False, graphs), DistributedContext(CUDA)
        )
        for step in range(2):
            detector.zero_grad()
            torch.manual_seed(step)
            sum(task.loss(detector, micro_batch(step)).terms.values()).backward()
        gradients.append(flat(p.grad for p in detector.parameters() if p.requires_grad))
    assert (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()
