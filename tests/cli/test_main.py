import json
import re
import subprocess
import sys

import pytest
import yaml

from roaddet.cli.help import COMMANDS, OVERVIEW
from roaddet.cli.main import run
from roaddet.config.commands import SCHEMAS
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.keys import Is, has_trait, keys_of
from tests.helpers import ROOT, start, write, write_voc


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_and_its_examples_are_valid(command, capsys):
    assert run([command, "--help"]) == 0
    text = capsys.readouterr().out
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    assert f"roaddet {command}" in OVERVIEW
    assert f'main("{command}")' in (ROOT / f"tools/{command}.py").read_text()
    examples = re.findall(rf"^  roaddet {command} (.*)", text, re.MULTILINE)
    assert examples
    for example in examples:
        if example.startswith("-m "):
            example = re.sub(r",\S+", "", example.removeprefix("-m "))  # a sweep's first job
        load_settings(command, SCHEMAS[command], to_overrides(example.split(), {}))


@pytest.mark.parametrize("command", SCHEMAS)
def test_help_shows_the_declared_keys_and_cfg_explains_them_all(command, capsys):
    keys = keys_of(SCHEMAS[command])
    run([command, "--help"])
    text = " ".join(capsys.readouterr().out.split())
    run([command, "--cfg", "job"])
    config = capsys.readouterr().out
    for name, field in keys.items():
        if "--cfg job" not in text or has_trait(field, Is.MAIN) or (field.is_required() and "." not in name):
            assert f" {name.removesuffix('.name')}=" in text
            assert name == "model.name" or field.description in text
        assert name.endswith(".name") or f"  # {field.description}\n" in config


def test_help_imports_nothing_heavy():
    program = "import sys; from roaddet.cli.main import run; run(['train', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()
    assert {"torch", "numpy", "pydantic", "hydra", "rich"}.isdisjoint(modules)


def test_the_composed_config_can_be_shown(capsys):
    assert run(["train", "experiment=paper_d7", "--cfg", "job", "seed=3"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["model"]["square_side"], config["seed"]) == (1536, 3)


def test_missing_data_is_explained_in_two_lines(tmp_path):
    with start("train", "model=d7") as process:
        lines = process.communicate()[0].splitlines()
    assert (process.returncode, len(lines)) == (2, 2)
    assert "roaddet download data=rdd2022" in lines[0]
    assert "data=demo" in lines[1]
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "There is no command trian. Did you mean train?"),
        (["predict", "source=."], "predict needs weights=PATH. See `roaddet predict --help`."),
        (["convert", "source=."], "convert needs format=voc, coco or yolo. See `roaddet convert --help`."),
        (["evaluate", "truth=."], "Give either weights=FILE or predictions=FILE."),
        (["train", "resume=."], "resume=. is not a run's folder: it has no config.yaml."),
    ],
)
def test_a_mistake_is_one_line_and_status_2(arguments, message, capsys):
    assert run(arguments) == 2
    assert capsys.readouterr().err == f"Error: {message}\n"


def test_names_stay_text_in_an_ascii_locale_and_scoring_needs_no_torch(tmp_path):
    write_voc(tmp_path / "道路 (1), new", "道路_01", ("[/bold]ひび", [1, 2, 30, 40]))
    line = '{"image": "道路_01.jpg", "boxes": [[1, 2, 30, 40]], "scores": [1], "labels": ["[/bold]ひび"]}'
    write(tmp_path / "d.jsonl", line)
    program = "import sys; sys.modules['torch'] = None; from roaddet.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "evaluate", "truth=道路 (1), new", "predictions=d.jsonl", "out=out"],
        env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "[/bold]" in result.stdout
    metrics = json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert metrics["per_class"]["[/bold]ひび"]["F1"] == 1
