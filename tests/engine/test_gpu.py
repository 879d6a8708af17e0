"""The CUDA paths, each against the CPU's."""

import csv
import gc

import numpy as np
import pytest
import torch

import roaddet
from roaddet.core.launch_env import LaunchEnv
from roaddet.engine import run as training_run
from roaddet.engine.performance.precision import choose_precision
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.contract import Targets
from roaddet.models.factory import build_detector
from tests.helpers import metadata

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda")


def assert_box_loss_fell(run):
    losses = [
        float(row["loss_box"]) for row in csv.DictReader((run.out / "history.csv").read_text().splitlines())
    ]
    assert np.mean(losses[-3:]) < 0.95 * np.mean(losses[:3])


@pytest.fixture
def _exact_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.usefixtures("_exact_float32")
@pytest.mark.parametrize("loss", ["aligned", "focal"])
@pytest.mark.parametrize("architecture", ["d0", "retinanet_resnet50"])
def test_loss_and_gradients_equal_the_cpus(architecture, loss):
    torch.manual_seed(0)
    detector = build_detector(metadata(architecture, (128, 256)), loss).place_on(torch.device("cpu"))
    images = torch.randint(256, (4, 128, 256, 3), dtype=torch.uint8)
    boxes = torch.tensor([[20.3, 30.1, 201, 55], [5.2, 9.7, 31, 120]])
    targets = Targets(boxes, torch.tensor([1, 0]), torch.tensor([0, 3]))

    def run(device):
        detector.place_on(device).zero_grad()
        result = detector.loss(detector(images.to(device)), Targets(*(t.to(device) for t in targets)))
        total = sum(result.terms.values()) / result.normaliser
        total.backward()
        return total.item(), torch.cat([p.grad.flatten().cpu() for p in detector.parameters()])

    (cpu_loss, cpu_gradient), (gpu_loss, gpu_gradient) = run(torch.device("cpu")), run(CUDA)
    assert gpu_loss == pytest.approx(cpu_loss, rel=1e-3)
    assert (gpu_gradient - cpu_gradient).norm() < 0.02 * cpu_gradient.norm()


@pytest.mark.parametrize(("capability_has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_auto_precision_follows_the_card(monkeypatch, capability_has_bf16, dtype):
    torch.cuda.init()
    properties = type("Card", (), {"major": 8 if capability_has_bf16 else 7})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: properties)
    assert choose_precision("auto", CUDA) == dtype


@pytest.mark.parametrize(
    ("model", "precision"), [("d0", "bf16"), ("roadnet_n", "fp16"), ("roadnet_n", "fp32")]
)
def test_training_lowers_the_loss(tiny, model, precision):
    trainer = {"device": "cuda", "precision": precision, "epochs": 15, "val_every": 15, "workers": 2}
    run = roaddet.train(*tiny, model=model, trainer=trainer)
    assert_box_loss_fell(run)
    scaler = torch.load(run.out / "last.pt", weights_only=True)["training"]["learner"]["scaler"]
    assert bool(scaler) == (precision == "fp16")


@pytest.mark.usefixtures("_exact_float32")
def test_weights_give_the_same_scores_on_either_device(tiny_run):
    images = np.random.default_rng(0).integers(256, size=(2, 128, 128, 3), dtype=np.uint8)
    on_cpu, on_gpu = (TorchRuntime.load(tiny_run.weights, device)(images)[1] for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)


def test_half_precision_gives_nearly_the_same_scores():
    torch.manual_seed(0)
    detector = build_detector(metadata("roadnet_n"))
    torch.nn.init.normal_(detector.network.logits.weight, std=0.2)
    images = torch.randint(256, (8, 128, 128, 3), dtype=torch.uint8)
    for _ in range(50):  # statistics that fit, so that scores depend on the image
        detector(images)
    detector.place_on(CUDA).eval()
    full, half = (TorchRuntime(detector, t)(images.numpy())[1] for t in (torch.float32, torch.float16))
    assert full.max() > 10 * full.min()
    assert 0 < np.abs(half / full - 1).max() < 0.2


def test_a_long_job_replays_a_graph_that_finds_the_same_boxes(tiny_run):
    images = list(np.random.default_rng(0).integers(256, size=(5, 128, 128, 3), dtype=np.uint8))
    detector = roaddet.load(tiny_run.weights, "cuda")
    (runtime,) = detector.runtimes
    assert runtime.suited_to(10**6) is not runtime.suited_to(1)
    expected = [detector.predict(image, 0.001) for image in images]
    count = 9 * runtime.batch_size + 3
    found = list(detector.predict_many((images[index % 5] for index in range(count)), 0.001))
    assert len(found) == count
    for index, each in enumerate(found):
        np.testing.assert_allclose(each.scores[:3], expected[index % 5].scores[:3], rtol=2e-3)


@pytest.mark.parametrize(("batch", "means"), [(4, "synchronised batch norm"), (8, "CUDA graphs")])
def test_a_lone_rank_trains_over_nccl(tiny, tmp_path, monkeypatch, capsys, batch, means):
    def run_as_rank(job):
        with training_run.distributed_run(
            LaunchEnv(0, 1, 0, f"file://{tmp_path}/store"), job.settings
        ) as dist_ctx:
            assert torch.distributed.get_backend(dist_ctx.device_group) == "nccl"
            training_run.run_training(job, dist_ctx)

    monkeypatch.setattr(training_run, "run_single_process", run_as_rank)
    trainer = {"device": "cuda", "devices": 1, "batch_size": batch, "epochs": 20, "val_every": 20}
    assert_box_loss_fell(roaddet.train(*tiny, "model=roadnet_n", trainer=trainer))
    assert means in capsys.readouterr().out


def test_validation_in_mixed_precision_scores_as_float32_does():
    run = roaddet.train(
        "data=demo", "trainer.device=cuda", "trainer.devices=1", "trainer.epochs=4", "trainer.workers=3"
    )
    exact = roaddet.evaluate(weights=run.weights, truth=run.out / "synthetic/val").metrics
    assert exact["AP50"] > 0.5
    assert [run.metrics[name] for name in ("AP", "AP50")] == pytest.approx(
        [exact["AP"], exact["AP50"]], abs=0.01
    )


@pytest.mark.parametrize(
    "keys", [["trainer.precision=fp16"], ["trainer.devices=2", "trainer.precision=bf16"]]
)
def test_autotuned_training_lowers_the_loss(tiny, keys, capfd):
    trainer = {"device": "cuda:0", "epochs": 15, "val_every": 15, "autotune": True}
    run = roaddet.train(*tiny, "model=roadnet_n", *keys, trainer=trainer)
    assert "cuDNN autotuning" in capfd.readouterr().out
    assert_box_loss_fell(run)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_divergence_stops_the_run(tiny, precision):
    with pytest.raises(roaddet.UserError, match="diverged"):
        roaddet.train(
            *tiny, "optim.lr=1000", trainer={"device": "cuda", "precision": precision, "epochs": 40}
        )


def test_a_small_card_runs_out_of_memory_only_if_told_not_to_split(tiny, capsys):
    large = [*tiny, "model.image_size=1024", "trainer.device=cuda", "trainer.epochs=1"]
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.25 * 2**30 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(roaddet.UserError, match=r"Out of memory.*trainer\.accumulate"):
            roaddet.train(*large, "trainer.accumulate=1", "trainer.gradient_checkpointing=false")
        gc.collect()
        roaddet.train(*large)
        assert " micro-batches with gradient checkpointing" in capsys.readouterr().out
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_two_processes_train_on_one_card_and_their_weights_load_in_one(tiny, capfd):
    run = roaddet.train(*tiny, trainer={"device": "cuda:0", "devices": 2, "epochs": 2, "workers": 1})
    assert "2 processes on cuda" in capfd.readouterr().out
    assert (
        roaddet.evaluate(weights=run.weights, truth=tiny[-1].partition("=")[2]).metrics["truths"]
        == run.metrics["truths"]
    )
