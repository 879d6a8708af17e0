"""Several real processes: started by roaddet, by torchrun, and one by one as srun does."""

import csv
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest
import torch

import roaddet
from tests.helpers import ROOT, assert_same_tensors, start, tensors_in, wait_for, write

pytestmark = pytest.mark.slow
ENDLESS = ["trainer.epochs=5000", "trainer.patience=null", "out=run"]


def state_in(folder):
    return torch.load(folder / "last.pt", weights_only=True)["training"]["state"]


def ranks_of(process):
    return sorted(psutil.Process(process.pid).children(), key=lambda child: child.cmdline()[-2])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def as_rank(rank, port):
    place = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": 2,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
    }
    return {name: str(value) for name, value in place.items()} | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }


def running_first(folder, code):
    """An environment in which each Python process starts by running `code`."""
    write(folder / "sabotage/sitecustomize.py", code)
    return {"PYTHONPATH": f"{folder / 'sabotage'}{os.pathsep}{ROOT}"}


def sabotage(folder, code):
    """An environment in which rank 1 runs `code` in place of its fifth update."""
    return running_first(
        folder,
        f"""
import os, sys
if os.environ.get("RANK") == "1" or sys.orig_argv[-2:] == ["1", "2"]:
    from roaddet.engine.train_step import TrainStep
    update = TrainStep.update
    def fail(self, *arguments):
        if self._updates == 4:
            {code}
        return update(self, *arguments)
    TrainStep.update = fail
""",
    )


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    return roaddet.train(*tiny, "trainer.epochs=4", "trainer.devices=2", out=tmp_path_factory.mktemp("two"))


def test_two_processes_write_one_run_whose_scores_one_process_repeats(unbroken, scenes):
    assert [path.name for path in unbroken.out.rglob("*") if "tfevents" in path.name][1:] == []
    assert (state_in(unbroken.out)["step"], state_in(unbroken.out)["batch_size"]) == (12, 4)
    alone = roaddet.evaluate(weights=unbroken.weights, truth=scenes / "val", device="cpu").metrics
    assert [alone[name] for name in ("images", "found", "AP50")] == pytest.approx(
        [unbroken.metrics[name] for name in ("images", "found", "AP50")]
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_to_one_rank_saves_mid_epoch_and_no_sample_repeats_or_is_skipped(
    tiny, unbroken, tmp_path, number
):
    arguments = [*tiny, "trainer.epochs=4", "trainer.devices=2", "out=run"]
    with start("train", *arguments, env=sabotage(tmp_path, f"os.kill(os.getpid(), {number:d})")) as run:
        output = run.communicate(timeout=120)[0]
    assert (run.returncode, state_in(tmp_path / "run")["step"]) == (128 + number, 5), output
    assert output.count("and saved") == output.count("Anchors:") == 1
    if number == signal.SIGTERM:
        roaddet.train(*arguments)
        assert_same_tensors(tensors_in(tmp_path / "run/last.pt"), tensors_in(unbroken.out / "last.pt"))


def test_a_run_resumes_on_another_number_of_processes(tiny, tmp_path):
    """With nothing that depends on who holds which image, it ends where a run on one process does."""
    exact = [
        "model.freeze_norms=true",
        "model.drop_path=0",
        "trainer.precision=fp32",
        "optim=sgd",
        "model.loss=focal",
    ]
    arguments = [*tiny, *exact, "trainer.epochs=3"]
    with start(
        "train",
        *arguments,
        "trainer.devices=2",
        "out=run",
        env=sabotage(tmp_path, "os.kill(os.getpid(), 15)"),
    ) as run:
        assert run.wait(120) == 143
    roaddet.train(resume="run", trainer={"devices": 3})
    alone = roaddet.train(*arguments)
    torch.testing.assert_close(
        tensors_in(tmp_path / "run/last.pt"), tensors_in(alone.out / "last.pt"), rtol=0, atol=1e-5
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('a bug')", "ValueError: a bug"),
        ("os.kill(os.getpid(), 9)", "Rank 1 was killed by SIGKILL"),
    ],
)
def test_a_rank_that_fails_ends_the_job_with_its_error(tiny, tmp_path, fault, message):
    with start("train", *tiny, *ENDLESS, "trainer.devices=2", env=sabotage(tmp_path, fault)) as run:
        wait_for((tmp_path / "run/last.pt").exists, run)
        output = run.communicate(timeout=60)[0]  # which also waits for every process that holds the pipe
    assert run.returncode == 1
    assert "Error: Rank 1" in output
    assert message in output
    assert "Connection" not in output


def test_ranks_do_not_outlive_a_killed_command(tiny, tmp_path):
    with start("train", *tiny, *ENDLESS, "trainer.devices=2") as run:
        wait_for((tmp_path / "run/last.pt").exists, run)
        assert len(ranks_of(run)) == 2
        run.kill()
        run.communicate(timeout=60)


def test_ctrl_c_arrives_once_and_a_further_signal_does_not_cut_the_saving_short(tiny, tmp_path):
    environment = running_first(
        tmp_path,
        """
import pathlib, sys, time
if sys.orig_argv[-2:] == ["0", "2"]:
    from roaddet.engine.trainer import Trainer
    save = Trainer._save
    def save_slowly(self):
        if pathlib.Path("stopping").exists():
            time.sleep(2)
            pathlib.Path("saving").touch()
            time.sleep(2)
        save(self)
    Trainer._save = save_slowly
""",
    )
    with start("train", *tiny, *ENDLESS, "trainer.devices=2", env=environment, start_new_session=True) as run:
        wait_for((tmp_path / "run/last.pt").exists, run)
        (tmp_path / "stopping").touch()
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        wait_for((tmp_path / "saving").exists, run)
        run.terminate()
        output = run.communicate(timeout=60)[0]
    assert run.returncode == 130, output
    assert output.endswith("and saved. To go on: roaddet train resume=run\n")


def test_a_script_without_a_main_guard_trains_from_a_thread_and_keeps_its_signal_handlers(tiny, tmp_path):
    script = f"""
import signal, roaddet
from concurrent.futures import ThreadPoolExecutor
print("The script starts.")
before = [signal.getsignal(number) for number in signal.valid_signals()]
try:
    roaddet.train(*{tiny}, "model.pretrained=script.py", trainer={{"devices": 2}})
except roaddet.UserError as error:
    print("Caught:", error)
assert [signal.getsignal(number) for number in signal.valid_signals()] == before
job = ThreadPoolExecutor().submit(roaddet.train, *{tiny}, trainer=dict(devices=2, epochs=1))
print("Scored", job.result().metrics["images"])
"""
    command = [sys.executable, write(tmp_path / "script.py", script)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.count("The script starts.") == ended.stdout.count("Caught: ") == 1
    assert ended.stdout.endswith("Scored 4\n")


def test_early_stopping_and_the_time_limit_are_decided_together(tiny, tmp_path):
    still = ["optim.lr=1e-12", "model.freeze_norms=true", "trainer.patience=1", "trainer.epochs=50"]
    stalled = roaddet.train(*tiny, *still, "trainer.devices=2")
    assert [
        row["epoch"] for row in csv.DictReader((stalled.out / "history.csv").read_text().splitlines())
    ] == ["1", "2"]
    timed = roaddet.train(*tiny, "trainer.minutes=0.3", "trainer.patience=null", "trainer.devices=2")
    assert (state_in(timed.out)["progress"], state_in(timed.out)["finished"]) == (1, True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tiny, tmp_path):
    with start("train", *tiny, *ENDLESS, "trainer.devices=2") as run:
        wait_for((tmp_path / "run/last.pt").exists, run)
        ranks_of(run)[0].rlimit(
            resource.RLIMIT_FSIZE, (20 * 2**20, 20 * 2**20)
        )  # best.pt fits, last.pt does not
        output = run.communicate(timeout=60)[0]
    assert run.returncode == 2
    assert output.endswith("Error: Cannot write run/last.pt: File too large.\n")
    assert state_in(tmp_path / "run")["step"] >= 3
    assert {path.name for path in tmp_path.glob("run/.*")} == {".lock", ".roaddet-record.json"}


def test_two_torchrun_agents_started_apart_make_one_run(tiny, unbroken, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    environment = os.environ | {
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // 2)),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    agents = []
    for node in range(2):
        command = [*launch, f"--node-rank={node}", ROOT / "tools/train.py", *tiny, "trainer.epochs=4"]
        agents.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        time.sleep(1.1)
    outputs = [agent.communicate(timeout=180)[0] for agent in agents]
    assert ([agent.returncode for agent in agents], outputs[1]) == ([0, 0], "")
    (folder,) = (tmp_path / "runs").iterdir()
    assert_same_tensors(tensors_in(folder / "last.pt"), tensors_in(unbroken.out / "last.pt"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('a bug')", "ValueError: a bug"),
        ("os.kill(os.getpid(), 19)", "Rank 1 has not answered"),
    ],
    ids=["raises", "freezes"],
)
def test_without_a_supervisor_the_other_rank_still_ends_with_the_error(tiny, tmp_path, fault, message):
    port, environment = free_port(), sabotage(tmp_path, fault)
    with ExitStack() as stack:
        ranks = [start("train", *tiny, *ENDLESS, env=environment | as_rank(rank, port)) for rank in range(2)]
        for rank in ranks:
            stack.enter_context(rank)
            stack.callback(rank.kill)
        wait_for((tmp_path / "run/last.pt").exists, ranks[0])
        output = ranks[0].communicate(timeout=60)[0]
    assert ranks[0].returncode == 1
    assert message in output


def test_ranks_that_do_not_share_the_checkpoint_say_so(unbroken, tmp_path):
    """Getting that far also shows that a launcher overrides the stored trainer.devices."""
    for rank in range(2):
        shutil.copytree(unbroken.out, tmp_path / f"{rank}/run", ignore=shutil.ignore_patterns("metrics.json"))
    (tmp_path / "1/run/last.pt").unlink()
    config = tmp_path / "0/run/config.yaml"
    config.write_text(config.read_text().replace("devices: 2", "devices: 5"))
    port = free_port()
    ranks = [
        start("train", "resume=run", env=as_rank(rank, port), cwd=tmp_path / str(rank)) for rank in range(2)
    ]
    assert all("do not all see the same run/last.pt" in rank.communicate(timeout=90)[0] for rank in ranks)


def test_no_rank_starts_the_schedule_while_another_prepares_its_kernels(tiny, tmp_path):
    environment = running_first(
        tmp_path,
        """
import pathlib, sys, time
if sys.orig_argv[-2:] in (["0", "2"], ["1", "2"]):
    from roaddet.engine.train_step import TrainStep
    from roaddet.engine.trainer import Trainer
    from roaddet.engine.build import Execution
    Execution.starts_slowly, rank, fit = True, sys.orig_argv[-2], Trainer.fit
    def warm_up(*_):
        time.sleep(3 * int(rank))
        pathlib.Path(f"ready-{rank}").touch()
    def note_and_fit(self, before_step):
        pathlib.Path(f"saw-{rank}").write_text(str(len(list(pathlib.Path().glob("ready-*")))))
        fit(self, before_step)
    TrainStep.warm_up, Trainer.fit = warm_up, note_and_fit
""",
    )
    with start("train", *tiny, "trainer.devices=2", "trainer.epochs=1", env=environment) as run:
        output = run.communicate(timeout=180)[0]
    assert run.returncode == 0, output
    assert [(tmp_path / f"saw-{rank}").read_text() for rank in range(2)] == ["2", "2"]
