"""Checkpoints in which the two releases of 0.1 pickled their objects, with the scores that they gave."""

import copy
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from lightning.pytorch import LightningModule

from capmetrics_lightning import BLEU, CIDErDReward, Event, Report, VideoSegment
from capmetrics_lightning.cli.main import main
from capmetrics_lightning.scoring.registry import make_metric
from tests.callbacks.scripted import Scripted, loader, make_trainer

CHECKPOINT = Path(__file__).with_name("released-v1.ckpt")


class Model(LightningModule):
    def __init__(self, held):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.zeros(1))


def upgrade(path, status=0):
    result = CliRunner().invoke(main, ["upgrade", str(path)])
    assert result.exit_code == status, result.output
    return result.output


def upgraded(path, folder):
    upgrade(copied := Path(shutil.copy(path, folder)))
    return copied


@pytest.fixture
def held(tmp_path):
    return Model.load_from_checkpoint(upgraded(CHECKPOINT, tmp_path)).hparams.held


@pytest.fixture
def released(held, tmp_path):
    expected = torch.load(tmp_path / CHECKPOINT.name, weights_only=True)["expected"]
    return lambda name: pytest.approx(expected[name], abs=1e-12)


def test_the_original_is_kept_and_a_second_run_changes_nothing(tmp_path):
    path = upgraded(CHECKPOINT, tmp_path)
    content = path.read_bytes()
    assert "left as it is" in upgrade(path)
    assert (path.read_bytes(), Path(f"{path}.original").read_bytes()) == (content, CHECKPOINT.read_bytes())
    shutil.copy(CHECKPOINT, path)
    assert "exists already" in upgrade(path, status=1)


def test_what_else_the_file_names_is_copied_and_not_run(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def run(*arguments): return arguments")
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "stranger.ckpt"
    with zipfile.ZipFile(CHECKPOINT) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            # The whole checkpoint becomes the argument of a call.
            is_pickle, content = name.endswith("data.pkl"), old.read(name)
            new.writestr(name, b"\x80\x02cplanted\nrun\n" + content[2:-1] + b"\x85R." if is_pickle else content)
    upgrade(path)
    assert "planted" not in sys.modules
    (checkpoint,) = torch.load(path, weights_only=False)
    assert checkpoint["state_dict"]["weight"].tolist() == [7]


@pytest.mark.parametrize("size", [0, 1000])
def test_a_damaged_file_is_named_and_left(tmp_path, size):
    (path := tmp_path / "cut.ckpt").write_bytes(CHECKPOINT.read_bytes()[:size])
    assert "cut.ckpt is damaged" in upgrade(path, status=1)
    assert [file.name for file in tmp_path.iterdir()] == ["cut.ckpt"]


@pytest.mark.parametrize("name", ["bleu", "cider_d", "meteor", "rouge_l"])
def test_a_metric_goes_on_from_the_two_samples_that_it_held(held, released, name):
    metric = copy.deepcopy(held[name])
    metric.update(["a dog sings"], [["a bird sings"]], ids=["c"])
    assert metric.report().corpus == released(name)


def test_its_counts_are_not_taken_for_word_hashes_when_saved_again(held, released):
    held["bleu"].persistent(True)
    again = BLEU()
    again.load_state_dict(held["bleu"].state_dict())
    again.update(["a dog sings"], [["a bird sings"]], ids=["c"])
    assert again.report().corpus == released("bleu")


def test_rewards_events_and_segments(held, released):
    captions, ids = ["a man plays with a puppy", "two cats", "a dog sings"], ["a", "b", "c"]
    assert held["text"]([captions[:1], captions[1:2]], ids[:2]).flatten().tolist() == released("text")
    assert held["tokens"]([[[3, 4, 0]], [[6, 7, 0]]], ids[:2]).flatten().tolist() == released("tokens")
    assert held["trl"](completions=captions, clip=ids) == released("trl")
    report = held["dense"].evaluate([[Event(0, 8, "a dog runs")]], [[Event(0, 10, "A dog runs.")]])
    assert report.corpus == released("dense")
    assert held["segment"] == VideoSegment("a.mp4", 1, 2)


# The last release of 0.1 pickled these over the references below. Each metric holds a perfect caption of clip "a".
LATER = Path(__file__).with_name("released-v2.pt")
REFERENCES = {"a": ["a dog runs on the grass"], "b": ["two cats sleep"]}


@pytest.fixture
def later(tmp_path):
    return torch.load(upgraded(LATER, tmp_path), weights_only=True)


@pytest.mark.parametrize(("name", "key", "expected"), [("bleu", "bleu_1", 1), ("cider_d", "cider_d", (10 + 7.5) / 2)])
def test_a_later_metric_and_its_state_go_on(later, name, key, expected):
    fresh = make_metric(name)
    fresh.load_state_dict(later["states"][name])
    for metric in (later["held"][name], fresh):
        metric.update(["two cats sleep</s>"], REFERENCES, ids=["b"])
        assert metric.report().corpus[key] == pytest.approx(expected)


def test_later_rewards_and_their_index(later):
    held, captions = later["held"], ["<think>Hm.</think>a dog runs on the grass"]
    index = CIDErDReward.load(Path(__file__).parents[1] / "rewards/cider-reward-v2.safetensors")
    rewards = [reward([captions], ["a"]).item() for reward in (held["reward"], held["cider_r"], index, held["rouge"])]
    assert rewards == pytest.approx([10, 10, 10, 1])
    assert held["trl"](captions, id=["a"]) == pytest.approx([10])
    assert held["verl"](solution_str="a dog", ground_truth=["a dog"])["score"] == 1


def test_later_callbacks_and_reports(later, tmp_path):
    held, rows = later["held"], [{"ids": name, "captions": f"{texts[0]}</s>"} for name, texts in REFERENCES.items()]
    make_trainer(tmp_path, held["evaluator"]).validate(Scripted(), loader(rows), verbose=False)
    assert held["evaluator"].last_report.corpus["rouge_l"] == 1
    held["scorer"].update(["two cats sleep"], ids=["b"])
    assert held["scorer"].report().corpus == {"rouge_l": 1}
    held["report"].save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == held["report"]


@pytest.mark.parametrize("file", ["data-v1.pickle", "data-v2.pickle"])
def test_pickled_data_needs_no_upgrade(file):
    references, report, dense, table = pickle.loads(Path(__file__).with_name(file).read_bytes())
    assert (references["v_0"], references.segments["v_0"]) == (("a dog runs",), ("v", 0, 4))
    assert (report.corpus, report.withheld, report.notes()) == ({"rouge_l": 0.5}, {}, [])
    assert (dense.events, table.documents) == ({"0": [Event(0, 4, "a dog")]}, 2)
    assert pickle.loads(pickle.dumps(report)) == report


def test_the_token_reader_in_a_subclass_of_a_reward_needs_no_upgrade():
    reward = CIDErDReward.from_token_ids({"a": [[3, 4, 5, 0]], "b": [[6, 7, 0]]}, eos_id=0)
    for name in vars(reward._words).keys() - {"eos_ids", "bos_ids", "pad_ids", "append_eos"}:
        del vars(reward._words)[name]
    assert reward([[[3, 4, 5, 0]]], ["a"]).item() == pytest.approx(10)
