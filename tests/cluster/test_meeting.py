"""How ranks meet, and what they say of GPUs and nodes that stay idle."""

import socket
from contextlib import nullcontext
from datetime import timedelta

import pytest
import torch
from torch import distributed as dist

import roaddet
from roaddet.core.errors import JobFailed
from roaddet.core.launch_env import LaunchEnv
from roaddet.engine import run as training_run
from roaddet.engine.distributed import context
from roaddet.models import devices


@pytest.mark.parametrize("address", ["file://{folder}/store", "tcp://127.0.0.1:0"])
def test_once_all_have_met_the_store_outwaits_a_download(tmp_path, monkeypatch, address):
    """NCCL's first collective reads its id from this store, while the main rank may be fetching weights."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    with context.init_distributed(LaunchEnv(0, 1, 0, address.format(folder=tmp_path)), "cpu"):
        assert dist.new_group().get_group_store().timeout == timedelta(hours=2)


def test_a_rank_that_nobody_joins_says_so(monkeypatch):
    monkeypatch.setattr(context, "_RENDEZVOUS_TIMEOUT", timedelta(seconds=0.1))
    with (
        pytest.raises(JobFailed, match=r"Rank 0 of 8 did not meet the others at tcp://127\.0\.0\.1"),
        context.init_distributed(LaunchEnv(0, 8, 0, "tcp://127.0.0.1:0"), "cpu"),
    ):
        pass


@pytest.fixture
def start_training(tiny, monkeypatch, capsys):
    """A function that runs `train` up to the training itself, and returns what it printed."""

    def stop(*_):
        raise JobFailed

    def printed():
        with pytest.raises(JobFailed):
            roaddet.train(*tiny)
        return capsys.readouterr().out

    monkeypatch.setattr(training_run, "run_training", stop)
    return printed


def test_a_batch_script_without_srun_is_told_of_its_idle_nodes(start_training, monkeypatch):
    assert "Only" not in start_training()
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "4")
    assert "Only one of this job's 4 nodes will train" in start_training()


@pytest.mark.parametrize(("visible", "is_told"), [(8, True), (1, False)])
def test_one_task_a_node_is_told_of_its_idle_gpus(start_training, monkeypatch, visible, is_told):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setattr(
        training_run,
        "init_distributed",
        lambda *_: nullcontext(context.DistributedContext(torch.device("cpu"))),
    )
    monkeypatch.setattr(devices, "process_count", lambda *_: visible)
    assert (f"Only 1 of this node's {visible} GPUs will train" in start_training()) == is_told
