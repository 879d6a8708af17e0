"""What ranks exchange and share. Three real processes run the function that a test gives them."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from roaddet.core.framing import Framing
from roaddet.core.labelled import Record
from roaddet.core.launch_env import LaunchEnv
from roaddet.data.images import pixels
from roaddet.engine.distributed import context
from roaddet.engine.distributed.context import DistributedContext, init_distributed
from roaddet.engine.performance import pixel_cache
from roaddet.engine.performance.pixel_cache import default_cache_gb, share_cache
from roaddet.engine.train_step import TrainStep
from roaddet.models.contract import Loss

ALONE = DistributedContext(torch.device("cpu"))


@pytest.fixture(scope="module")
def on_three_ranks(tmp_path_factory):
    def run(program, *arguments):
        store = f"file://{tmp_path_factory.mktemp('store')}/store"
        jobs = [
            pool.submit(as_rank, LaunchEnv(rank, 3, rank, store), program, arguments) for rank in range(3)
        ]
        return [pickle.loads(job.result(180)) for job in jobs]

    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        yield run


def as_rank(launch_env, program, arguments):
    torch.set_num_threads(1)
    with init_distributed(launch_env, "cpu") as dist_ctx:
        return pickle.dumps(program(dist_ctx, *arguments))


def wide_step(dist_ctx):
    """Each layer fills one of DDP's buckets."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(600, 600) for _ in range(3)))
    return TrainStep(model, torch.optim.SGD(model.parameters(), fused=True), 0.9, None, dist_ctx)


def square_loss(model, values):
    return Loss({"only": model(values).square().sum()}, torch.tensor(1.0))


def values_for(dist_ctx, step):
    return torch.randn(2, 600, generator=torch.Generator().manual_seed(10 * step + dist_ctx.rank))


def order_of_events(dist_ctx):
    train_step, events = wide_step(dist_ctx), []

    def exchange(group, bucket):
        events.append("exchange")
        return allreduce_hook(group, bucket)

    train_step._forward.register_comm_hook(None, exchange)
    train_step.warm_up([values_for(dist_ctx, 0)], square_loss)
    events.clear()
    train_step.model[0].weight.register_hook(lambda _: events.append("first layer"))
    train_step.update([values_for(dist_ctx, step) for step in range(3)], square_loss, 1e-3)
    return events


@pytest.mark.slow
def test_gradients_are_exchanged_during_the_last_pieces_backward_pass_and_no_other(on_three_ranks):
    expected = ["first layer", "first layer", "exchange", "first layer", "exchange"]
    assert on_three_ranks(order_of_events) == [expected] * 3


def weights_unbroken_and_resumed(dist_ctx):
    unbroken, resumed = wide_step(dist_ctx), wide_step(dist_ctx)
    for train_step in (unbroken, resumed):
        train_step.warm_up([values_for(dist_ctx, 9)], square_loss)
    unbroken.update([values_for(dist_ctx, 0)], square_loss, 1e-3)
    resumed.load_state_dict(unbroken.state_dict(), unbroken.ema.state_dict())
    for train_step in (unbroken, resumed):
        train_step.update([values_for(dist_ctx, 1)], square_loss, 1e-3)
    return [nn.utils.parameters_to_vector(each.model.parameters()).detach() for each in (unbroken, resumed)]


@pytest.mark.slow
def test_three_ranks_resume_exactly(on_three_ranks):
    """With two, the order of a sum could not show."""
    unbroken, resumed = on_three_ranks(weights_unbroken_and_resumed)[0]
    assert torch.equal(resumed, unbroken)


@pytest.fixture
def records(tmp_path):
    for index in range(12):
        Image.new("RGB", (100, 50), (index, 0, 0)).save(tmp_path / f"{index}.png")
    paths = [tmp_path / f"{index}.png" for index in range(12)]
    return [Record.from_names([], [], name=path.name, path=path, width=100, height=50) for path in paths]


def decodes_at_the_start_and_in_an_epoch(dist_ctx, records, gigabytes, nodes):
    decoded, read_image = [], pixels.read_image
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context.socket, "gethostname", lambda: nodes[dist_ctx.rank])
        patch.setattr(pixels, "read_image", lambda p, **k: decoded.append(int(p.stem)) or read_image(p, **k))
        store = pixels.PixelStore(records, Framing((128, 128)))
        store.read(
            share_cache(store, default_cache_gb(dist_ctx) if gigabytes == "auto" else gigabytes, dist_ctx)
        )
        dist_ctx.all_gather(None)
        at_start = decoded.copy()
        assert [store[index][49, 99, 0] for index in range(12)] == list(range(12))
    assert not list(Path("/dev/shm").glob("roaddet-*"))
    return at_start, decoded[len(at_start) :]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gigabytes", "nodes", "at_start", "later"),
    [
        ("auto", "aaa", [*range(12)], []),
        (8.5 * 102 * 52 * 3 / 2**30, "aaa", [*range(12)], [8, 9, 10, 11]),
        (8.5 * 102 * 52 * 3 / 2**30, "aab", [*range(12), *range(8)], [8, 9, 10, 11]),
        (0, "aaa", [*range(12)], [*range(12)]),
    ],
)
def test_a_node_decodes_each_image_once_for_all_its_ranks(
    on_three_ranks, records, gigabytes, nodes, at_start, later
):
    decodes = on_three_ranks(decodes_at_the_start_and_in_an_epoch, records, gigabytes, nodes)
    assert sorted(index for own, _ in decodes for index in own) == sorted(at_start)
    assert [own for _, own in decodes] == [later] * 3


def test_a_spawned_worker_gets_the_cache_without_a_copy(records):
    store = pixels.PixelStore(records, Framing((128, 128)))
    store.read(share_cache(store, default_cache_gb(ALONE), ALONE))
    for record in records:
        record.path.unlink()
    sent = ForkingPickler.dumps(store)
    assert len(sent) < store[0].nbytes
    assert np.array_equal(pickle.loads(sent)[11], np.full((50, 100, 3), (11, 0, 0)))


def test_the_cache_keeps_to_a_quarter_of_the_jobs_memory(records, monkeypatch):
    monkeypatch.setattr(pixel_cache, "usable_memory", lambda: 4 * 5.5 * 102 * 52 * 3)
    store = pixels.PixelStore(records, Framing((128, 128)))
    store.read(share_cache(store, default_cache_gb(ALONE), ALONE))
    for record in records:
        Image.new("RGB", (100, 50), "white").save(record.path)
    assert [store[index][0, 0, 0] for index in range(12)] == [0, 1, 2, 3, 4] + [255] * 7
