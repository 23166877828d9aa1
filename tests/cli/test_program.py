"""The command as a process, as the manual shows it, and as it is installed."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cli.test_score import VIDIL_PUBLISHED

ROOT = Path(__file__).parents[2]


def call(*command, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == status, finished.stderr[-4000:]
    return finished


def test_help_imports_nothing_heavy(tmp_path):
    finished = call(sys.executable, "-X", "importtime", "-m", "capmetrics_lightning", "score", "--help", cwd=tmp_path)
    assert "--intersect" in finished.stdout
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert not imported & {"torch", "numpy", "numba", "lightning", "rich"}


def test_the_counting_metrics_need_no_torch(run, tmp_path):
    line = "score half.json refs.json -m bleu,meteor,rouge_l,cider_d,cider_r,length --intervals --save run.json"
    finished = call(sys.executable, "-X", "importtime", "-m", "capmetrics_lightning", *line.split(), cwd=tmp_path)
    assert re.search(r"rouge_l +0\.500000", finished.stdout)
    assert not {"torch", "torchmetrics"} & {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}


def test_the_examples_of_the_manual_run(run, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/command-line.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        for program, line in re.findall(r"^(capmetrics |cat > )(.*?(?:<< 'END'\n.*?\nEND)?)$", block, re.M | re.S):
            if program == "capmetrics ":
                run(line)
            else:
                name, _, content = line.partition(" << 'END'\n")
                Path(name).write_text(content.removesuffix("END"), encoding="utf-8")
        assert re.fullmatch(r"(capmetrics [^\n]*\n|cat > \S+ << 'END'\n.*?\nEND\n|\n)+", block, re.DOTALL)


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_the_command_and_the_quickstart(tmp_path, data, source):
    home = tmp_path / "venv"
    venv.create(home, symlinks=os.name != "nt")
    folders = sysconfig.get_paths(vars={"base": home, "platbase": home})
    python, command = (Path(folders["scripts"], name) for name in ("python", "capmetrics"))
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source(tmp_path), cwd=tmp_path)
    # Python does not follow the .pth files of a folder that is added in this way, so the checkout stays out of reach.
    Path(folders["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = call(
        python, "-c", "import capmetrics_lightning as c, sys; print(c.__file__, *sys.path, sep='\\n')", cwd=tmp_path
    )
    installed, *search_path = where.stdout.splitlines()
    assert Path(installed).is_relative_to(home)
    assert str(ROOT) not in search_path

    files = data / "msrvtt/vidil_predictions.json", data / "msrvtt/test_videodatainfo.json.zip"
    assert re.search("7010.*--intersect", call(command, "score", *files, cwd=tmp_path, status=1).stderr)
    printed = call(command, "score", *files, "--intersect", "--save", "saved.json", cwd=tmp_path).stdout
    assert all(score in printed for score in VIDIL_PUBLISHED)
    call(command, "report", "saved.json", cwd=tmp_path)
    assert "cider_d" in call(python, shutil.copy(ROOT / "recipes/quickstart.py", tmp_path), cwd=tmp_path).stdout
