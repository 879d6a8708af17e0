"""The package as users get it, away from the checkout."""

import json
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.slow


def call(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_trains_when_installed(tmp_path, origin):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "datasets", "dist")
    )
    if origin == "wheel":
        call(sys.executable, "-m", "build", source)  # the wheel is built from the source archive
        (requirement,) = shutil.move(source / "dist", tmp_path / "dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            call("git", *arguments, cwd=source)
        requirement = f"git+{source.as_uri()}"

    environment = tmp_path / "environment"
    venv.create(environment)
    python = environment / "bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    shutil.rmtree(source)
    # The dependencies are borrowed. A folder named in a .pth file does not bring along its own .pth files,
    # so an editable install of the checkout stays out of sight.
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    conf = call(python, "-c", "from roaddet.config.compose import CONF; print(CONF)")
    assert conf.strip() == str(packages / "roaddet/conf")
    call(environment / "bin/roaddet", "train", "data=demo", "data.scenes=16", "trainer.epochs=1", "out=run")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["images"] == 4
