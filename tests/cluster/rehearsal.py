"""Rehearse the way from an empty disk to a submission, on a few real images.

    python -m tests.cluster.rehearsal runs/rehearsal China_MotorBike=DIR Czech=DIR --sbatch=--partition=short

It downloads the countries from a loopback stand-in for Figshare, trains D7 on two ranks, pre-empts the run
with SIGTERM, sees it resume, predicts, and checks the submission. The run is too short to learn anything.
"""

import argparse
import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from PIL import Image

import roaddet
from tests import figshare
from tests.helpers import ROOT, start

TRAINING = [
    "model=d7",
    "model.pretrained=none",
    "model.image_size=128",
    "trainer.batch_size=4",
    "trainer.epochs=3",
]
TWO_CPU_TASKS = [
    "--nodes=1",
    "--ntasks-per-node=2",
    "--gpus-per-node=0",
    "--cpus-per-task=1",
    "--mem=12G",
    "--time=60",
]


class LocalJob:
    """Training as one command that starts two ranks. Running it again stands in for the requeue."""

    def __init__(self, arguments, log):
        self._arguments, self._log = [*arguments, "trainer.device=cpu", "trainer.devices=2"], log
        self._process = start("train", *self._arguments)

    def has_ended(self):
        return self._process.poll() is not None

    def preempt(self):
        self._process.terminate()
        status = self.wait()
        assert status == 143, f"SIGTERM ended training with status {status}:\n{self._log.read_text()}"
        self._process = start("train", *self._arguments)

    def wait(self):
        with self._log.open("a", encoding="utf-8") as log:
            log.write(self._process.communicate()[0])
        return self._process.returncode

    def close(self):
        self._process.kill()


class SlurmJob:
    """Training through tools/train.sbatch, which has to requeue the job by itself."""

    def __init__(self, arguments, log, options, preemptor_options):
        self._preemptor_options = preemptor_options
        script = ROOT / "tools/train.sbatch"
        submitted = _run("sbatch", "--parsable", *TWO_CPU_TASKS, *options, "-o", log, script, *arguments)
        self._id = submitted.strip().split(";")[0]
        print(f"Submitted job {self._id} to {_run('sbatch', '--version').strip()}")

    def has_ended(self):
        active = "PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "REQUEUED", "SUSPENDED"
        return self._field("JobState") not in active

    def preempt(self):
        if self._preemptor_options is None:
            _run("scancel", "--signal=TERM", self._id)
        else:
            node = f"--nodelist={self._field('NodeList')}"
            _run("sbatch", *self._preemptor_options, node, "--exclusive", "-o", os.devnull, "--wrap=true")
        _wait_until(lambda: self._field("Restarts") != "0" or self.has_ended())
        assert self._field("Restarts") != "0", (
            f"Job {self._id} is {self._field('JobState')}, and was not requeued. "
            "If it finished before Slurm pre-empted it, raise --images."
        )

    def wait(self):
        _wait_until(self.has_ended)
        state = self._field("JobState")
        print(f"Job {self._id} is {state}, with Restarts={self._field('Restarts')}")
        return int(state != "COMPLETED")

    def close(self):
        if not self.has_ended():
            _run("scancel", self._id)

    def _field(self, name):
        return re.search(rf"\s{name}=(\S*)", _run("scontrol", "show", "job", self._id))[1]


def rehearse(out, countries, images, submit=LocalJob):
    """Go the whole way in the new folder `out`, and return the number of boxes in the submission."""
    out.mkdir(parents=True)
    print("== Download")
    samples = {name: _sample(folder, out / "samples" / name, images) for name, folder in countries.items()}
    with figshare.serve(figshare.pack(out / "figshare.zip", samples)) as server:
        roaddet.download(archive=server.url, countries=list(countries), data={"root": out / "datasets"})
    packed = [sample / split for sample in samples.values() for split in ("train", "test")]
    assert _contents([out / "datasets"]) == _contents(packed), "The download differs from what was packed."

    print("== Train, pre-empt and resume")
    run, log = out / "run", out / "train.log"
    with closing(submit([*TRAINING, f"data.root={out / 'datasets'}", f"out={run}"], log)) as job:
        _wait_until(lambda: (run / "last.pt").exists() or job.has_ended())
        if not job.has_ended():
            job.preempt()
        status = job.wait()
    print(output := log.read_text(encoding="utf-8"))
    assert status == 0, "Training failed."
    check_resumed(output, run)

    print("== Predict")
    tests = sorted(out.glob("datasets/**/test/images"))
    # So short a run is sure of nothing, and an empty submission would leave nothing to check.
    roaddet.predict(weights=run / "best.pt", source=tests, threshold=0.001, out=out / "predictions")
    test_images = [image for sample in samples.values() for image in (sample / "test").iterdir()]
    boxes = check_submission(out / "predictions/submission.csv", test_images)
    print(f"The rehearsal passed: a valid submission of {boxes} boxes on {len(test_images)} images.")
    return boxes


def check_resumed(output, run):
    """Check that two ranks stopped, went on at the same step, and trained each epoch once."""
    assert len(re.findall(r"d7 at 128 x 128, 2 processes", output)) == 2, (
        "D7 did not start twice on two ranks."
    )
    stopped = re.findall(r"Stopped in epoch ([\d.]+) and saved", output)
    resumed = re.findall(r"Resuming at epoch ([\d.]+)", output)
    assert stopped, "The run did not save when it was pre-empted."
    assert set(map(float, stopped)) == set(map(float, resumed)), (
        f"Stopped at {stopped}, resumed at {resumed}."
    )
    epochs = [row["epoch"] for row in csv.DictReader((run / "history.csv").read_text().splitlines())]
    assert epochs == ["1", "2", "3"], f"The history holds the epochs {epochs}."


def check_submission(path, images):
    """Check the challenge's rules without roaddet's own reader, and return the number of boxes."""
    lines = [line.split(",") for line in path.read_text().splitlines()]
    assert sorted(name for name, _ in lines) == sorted(image.name for image in images), "Not a line an image."
    numbers, count = {name: list(map(int, text.split())) for name, text in lines}, 0
    for image in images:
        with Image.open(image) as picture:
            width, height = picture.size
        boxes = list(zip(*[iter(numbers[image.name])] * 5, strict=True))
        assert len(boxes) <= 5, f"{image.name} has more than five boxes."
        for label, left, top, right, bottom in boxes:
            assert 1 <= label <= 4, f"{image.name} has the class {label}."
            assert 0 <= left < right <= width, f"{image.name} has a box from x={left} to {right}."
            assert 0 <= top < bottom <= height, f"{image.name} has a box from y={top} to {bottom}."
        count += len(boxes)
    assert count, "The submission holds no box."
    return count


def _sample(country, target, count):
    """Copy `count` training images with VOC labels, and a quarter as many test images."""
    train = country / "train"
    if not any(train.rglob("*.xml")):
        roaddet.convert(source=train, format="voc", out=(train := target / "voc"))
    labels = {label.stem: label for label in train.rglob("*.xml")}
    images = sorted(train.rglob("*.jpg"))[:count]
    unseen = sorted((country / "test").rglob("*.jpg")) or sorted((country / "val").rglob("*.jpg"))
    parts = {"train": images + [labels[image.stem] for image in images], "test": unseen[: count // 4]}
    for part, files in parts.items():
        (target / part).mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, target / part / file.name)
    return target


def _contents(folders):
    files = [file for folder in folders for pattern in ("*.jpg", "*.xml") for file in folder.rglob(pattern)]
    return sorted((file.name, file.read_bytes()) for file in files)


def _run(*command):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def _wait_until(condition):
    while not condition():
        time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder; under Slurm, one that the nodes share")
    parser.add_argument(
        "countries", nargs="+", metavar="COUNTRY=DIR", help="DIR has train/, and test/ or val/"
    )
    parser.add_argument("--images", type=int, default=24, help="to train on, from each country")
    parser.add_argument("--sbatch", type=shlex.split, help="train under Slurm, with these options, if any")
    parser.add_argument(
        "--preemptor",
        type=shlex.split,
        help="sbatch options of a job that takes the node; without them, scancel sends the SIGTERM",
    )
    given = parser.parse_args()
    countries = {name: Path(folder) for name, folder in (pair.split("=", 1) for pair in given.countries)}
    os.environ["no_proxy"] = "127.0.0.1"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for the script

    def under_slurm(arguments, log):
        return SlurmJob(arguments, log, given.sbatch, given.preemptor)

    rehearse(given.out.absolute(), countries, given.images, LocalJob if given.sbatch is None else under_slurm)


if __name__ == "__main__":
    main()
