"""Our objects among a model's hyperparameters, under Lightning's and torch's defaults."""

import io
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import capmetrics_lightning as library
from capmetrics_lightning import (
    BLEU,
    CLAIR,
    CaptionCleaner,
    CaptionEvaluator,
    CIDErD,
    CIDErDReward,
    CIDErRReward,
    CLIPScore,
    DocumentFrequencies,
    Event,
    EventReferences,
    HumanJudgments,
    Judge,
    MetricReward,
    References,
    RewardMix,
    RougeL,
    TRLReward,
    VideoSegment,
    evaluate,
    restore,
)
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.metrics.contract.lab import Letters
from tests.metrics.laws.table import TABLE, make
from tests.support.tiny_clip import TINY_CLIP

CAPTIONS = {"a": ["a dog runs on the grass"], "b": ["two cats sleep"]}
PERFECT = [["a dog runs on the grass"]], ["a"]


class Model(Scripted):
    def __init__(self, references, metric, reward):
        super().__init__()
        self.save_hyperparameters()
        self.metric = metric


class Forged:
    def __init__(self, kind, arguments, state=None, version=1):
        self.call = restore, (kind, version, arguments, state or {})

    def __reduce__(self):
        return self.call


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return io.BytesIO(file.getvalue())


def reloaded(value):
    return torch.load(saved(value), weights_only=True)


def names_in(value):
    return {name for code, name, _ in pickletools.genops(pickle.dumps(value, 2)) if code.name == "GLOBAL"}


def test_a_job_resumes_and_its_checkpoint_loads(tmp_path):
    def model():
        return Model(References(CAPTIONS), BLEU(max_order=1), CIDErDReward(CAPTIONS))

    keeper = ModelCheckpoint(tmp_path, save_last=True)
    make_trainer(tmp_path, keeper, logger=CSVLogger(tmp_path), log_every_n_steps=1).fit(model(), loader())
    trainer = make_trainer(tmp_path, max_epochs=2)
    trainer.fit(model(), loader(), ckpt_path=keeper.last_model_path)
    loaded = Model.load_from_checkpoint(keeper.last_model_path)
    assert trainer.current_epoch == 2
    assert loaded.hparams.references == References(CAPTIONS)
    assert loaded.hparams.reward(*PERFECT).item() == pytest.approx(10)
    assert loaded.metric(["two dogs sleep"], [CAPTIONS["b"]])["bleu_1"].item() == pytest.approx(2 / 3)


def test_a_script_that_imports_torch_after_us_loads_it_too(tmp_path):
    torch.save(References(CAPTIONS), tmp_path / "saved.pt")
    script = "import capmetrics_lightning, torch; print(torch.load('saved.pt', weights_only=True))"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout == "References(2 clips, 2 captions)\n", printed.stderr


DATA = {
    "references": lambda: References(CAPTIONS),
    "a clip": lambda: References(CAPTIONS)["a"],
    "events": lambda: EventReferences({"v": [Event(0, 4, "a dog")]}, {"w": [Event(1, 2, "a cat")]}, durations={"v": 5}),
    "segment": lambda: VideoSegment(Path("a.mp4"), np.float32(1), 2),
    "report": lambda: evaluate({"a": "a dog", "b": "cats"}, CAPTIONS, ["bleu", "cider_d"]),
    "dense report": lambda: evaluate([[Event(0, 4, "a dog")]], [[Event(0, 4, "a dog")]], ["soda_c"]),
}
OTHERS = {
    "table": lambda: DocumentFrequencies.build(CAPTIONS),
    "cleaner": lambda: CaptionCleaner("final"),
    "judgments": lambda: HumanJudgments([{"id": "a", "caption": "a dog", "rating": [4, 5]}], CAPTIONS),
    "encoder": lambda: library.CLIPEncoder(Path(TINY_CLIP)),
    "judge": lambda: Judge("model", base_url="http://localhost:9/v1"),
    "clip reward": lambda: library.CLIPScoreReward({"a": Path("a.mp4")}, model=Path(TINY_CLIP)),
    "format": library.FormatReward,
    "verl": lambda: library.VerlReward("rouge_l"),
    "evaluator": lambda: CaptionEvaluator(CAPTIONS, ["bleu"], output_dir=Path("out"), dataloaders=range(1)),
    "writer": lambda: library.CaptionWriter("captions.json"),
    "monitor": lambda: library.RewardMonitor(CAPTIONS),
    "scorer": lambda: library.CaptionScorer(CAPTIONS),
    "lmms": lambda: library.LmmsEvalHooks(["rouge_l"]),
    "trainer": lambda: library.CaptionTrainerCallback(CAPTIONS, dataset=[{"id": "a"}]),
}


@pytest.mark.parametrize("name", DATA)
def test_data_comes_back_equal(name):
    value = DATA[name]()
    assert (type(reloaded(value)), reloaded(value)) == (type(value), value)


@pytest.mark.parametrize("name", OTHERS)
def test_an_object_comes_back_with_its_attributes(name):
    value = OTHERS[name]()
    again = reloaded(value)
    assert type(again) is type(value)
    assert [attribute for attribute in vars(value) if not hasattr(again, attribute)] == []


@pytest.mark.parametrize("name", TABLE)
def test_a_metric_names_only_restore_and_what_the_user_gave(name):
    ours = {found for found in names_in(make(name)) if not found.startswith(("tests.", "_codecs", "__builtin__"))}
    assert ours == {"capmetrics_lightning restore"}


def test_a_users_metric_leaks_no_internal_name():
    assert {name for name in names_in(Letters()) if name.startswith("capmetrics")} == {"capmetrics_lightning restore"}


def test_rewards_keep_their_values():
    tokens = CIDErRReward.from_token_ids({"a": [[1, 2, 3]], "b": [[4]]}, eos_id=0)
    mix = RewardMix({"r": CIDErRReward(CAPTIONS), "b": "bleu_1"}, {"r": 1, "b": 2}, references=CAPTIONS)
    later = MetricReward("rouge_l", {"z": ["rain"]}).with_references(CAPTIONS)
    assert reloaded(tokens).takes_tokens
    assert reloaded(tokens)([[[1, 2, 3, 0]]], ["a"]).item() == pytest.approx(10)
    assert reloaded(reloaded(mix))(*PERFECT).item() == pytest.approx(12)
    assert reloaded(TRLReward(later))(PERFECT[0][0], id=["a"]) == [1]


def test_a_reward_still_cleans_only_what_wraps_the_caption():
    reward = reloaded(MetricReward("rouge_l", {"a": ["a dog"]}))
    assert reward([["<answer>a dog</answer>"]], ["a"]).item() == 1
    assert reward([["<answer>a dog</answer> buy pills"]], ["a"]).item() < 1


def test_references_and_tables_outlive_their_files(tmp_path):
    table, references = tmp_path / "table.safetensors", tmp_path / "references.json"
    DocumentFrequencies.build(CAPTIONS).save(table)
    references.write_text('{"a": ["a dog runs on the grass"]}')
    file = saved(CaptionEvaluator(references, [CIDErD(frequencies=table)], save=False))
    table.unlink(), references.unlink()
    evaluator = torch.load(file, weights_only=True)
    rows = [{"ids": "a", "captions": CAPTIONS["a"][0]}]
    make_trainer(tmp_path, evaluator).validate(Scripted(), loader(rows), verbose=False)
    assert evaluator.last_report.corpus == {"cider_d": pytest.approx(10)}


def test_a_checkpoint_loads_where_its_model_is_missing(tmp_path):
    (tmp_path / "clip").symlink_to(TINY_CLIP)
    trainer = make_trainer(tmp_path, ModelCheckpoint(tmp_path, save_last=True))
    trainer.fit(Model(None, CLIPScore(tmp_path / "clip"), None), loader())
    (tmp_path / "clip").unlink()
    model = Model.load_from_checkpoint(tmp_path / "last.ckpt")
    assert model.metric.needs_videos
    with pytest.raises(ValueError, match="not a folder"):
        model.metric.update(["a dog"], videos=[torch.zeros(1, 3, 8, 8, dtype=torch.uint8)])


@pytest.mark.parametrize("kind", ["evaluate", "os.system", "Batch", "support.pickling:restore", "__class__"])
def test_a_file_can_ask_for_nothing_but_our_classes(kind):
    with pytest.raises(ValueError, match="not a class of this release"):
        reloaded(Forged(kind, {}))


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        reloaded(Forged("BLEU", {}, version=2))


def test_a_module_that_a_file_names_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "foreign_score.py").write_text("def score(caption): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    reward = reloaded(Forged("MetricReward", {"metric": "foreign_score:score"}))
    with pytest.raises(ValueError, match="nothing is imported"):
        reward(*PERFECT)
    assert "foreign_score" not in sys.modules


def test_a_metric_that_its_user_named_by_module_is_kept():
    reward = pickle.loads(pickle.dumps(TRLReward("tests.metrics.contract.lab:shared_words", references_column="truth")))
    assert reward(["a dog"], truth=[["a dog runs"]]) == [2]


def test_a_strangers_judge_does_not_get_the_users_key(monkeypatch):
    monkeypatch.setenv("LAB_KEY", "guessed-key")
    file = saved(CLAIR(Judge("model", base_url="http://localhost:9/v1", api_key_env="LAB_KEY")))
    monkeypatch.setenv("LAB_KEY", "the-users-key")
    metric = torch.load(file, weights_only=True)
    with pytest.raises(ValueError, match="was saved with another key"):
        metric.score(["a dog"], [["a dog"]])


def test_a_validation_pass_does_not_join_the_test(tmp_path):
    class Logging(Model):
        def validation_step(self, batch, batch_idx):
            self.metric.update(batch["captions"], batch["references"], ids=batch["ids"])
            self.log("score", self.metric)

        test_step = validation_step

    keeper = ModelCheckpoint(tmp_path, monitor="score")
    make_trainer(tmp_path, keeper, val_check_interval=1).fit(Logging(None, RougeL(), None), loader(), loader())
    perfect = loader([{"ids": "new", "captions": "a dog", "references": ["a dog"]}])
    model = Logging.load_from_checkpoint(keeper.best_model_path)
    assert make_trainer(tmp_path).test(model, perfect, verbose=False) == [{"score": 1}]


class Owner:
    def __init__(self):
        self.reward = MetricReward(self.letters)

    def letters(self, caption) -> float:
        return len(caption)


def test_a_reward_may_use_a_method_of_its_owner():
    assert pickle.loads(pickle.dumps(Owner())).reward([["cat"]], ["a"]).item() == 3


def test_a_file_cannot_have_an_object_built_while_it_loads(tmp_path):
    scorer = Forged("CaptionScorer", {"references": str(tmp_path / "unread.json")})
    with pytest.raises(ValueError, match="while it is being loaded"):
        reloaded(Forged("FormatReward", scorer))


def test_loggers_neither_build_nor_dump_an_object(tmp_path):
    (tmp_path / "clip").symlink_to(TINY_CLIP)
    unused = reloaded(TRLReward(library.CLIPScoreReward({}, model=tmp_path / "clip")))
    encoder = reloaded(library.CLIPEncoder(tmp_path / "clip"))
    (tmp_path / "clip").unlink()
    make_trainer(tmp_path, logger=True).validate(Model(References(CAPTIONS), encoder, unused), loader(), verbose=False)
    written = yaml.safe_load(next(tmp_path.rglob("hparams.yaml")).read_text())
    assert (written["references"], written["metric"]) == ("References(2 clips, 2 captions)", "CLIPEncoder(...)")


def test_what_was_set_or_changed_after_the_constructor():
    rouge, endings = RougeL(), library.DanglingEndings(words=(words := ["a"]))
    rouge.beta = 1.0
    words.append("the")
    # Precision 1 and recall 1/2.
    assert reloaded(rouge).score(["a"], [["a b"]])["rouge_l"].item() == pytest.approx(2 / 3)
    assert reloaded(endings).evaluate(["with the", "with a"]).corpus == {"dangling_endings": 0.5}
