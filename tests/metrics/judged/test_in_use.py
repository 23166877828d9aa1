"""The judged metrics in the callbacks, in the command and as rewards."""

import json
import math
import shlex
import threading
from types import SimpleNamespace
from unittest import mock

import pytest
from click.testing import CliRunner
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from torchmetrics import MetricCollection

from capmetrics_lightning import (
    CLAIR,
    AutoDQ,
    CaptionComputeMetrics,
    CaptionEvaluator,
    CaptionScorer,
    CaptionTrainerCallback,
    Judge,
    LmmsEvalHooks,
    MetricReward,
    Report,
    RubricScore,
    VDCScore,
    evaluate,
    human_baseline,
)
from capmetrics_lightning.cli.main import main
from tests.callbacks import test_hugging_face as hugging_face
from tests.callbacks.scripted import REFERENCES, SAMPLES, Scripted, loader, make_trainer
from tests.callbacks.test_lightning_cli import WithData
from tests.support.judges import fields, word_judge
from tests.support.samples import predictions_and_references

PREDICTIONS = predictions_and_references(SAMPLES)[0]
KEY = "clair_own_prompt"


def all_four(judge):
    return [CLAIR(judge), AutoDQ(judge), VDCScore(judge), RubricScore(judge, "It is true.", logprobs=False)]


@pytest.fixture(scope="module")
def expected():
    return evaluate(PREDICTIONS, REFERENCES, all_four(word_judge))


def test_the_callback_logs_every_key(tmp_path, expected):
    evaluator = CaptionEvaluator(REFERENCES, all_four(Judge(word_judge)), intervals=True)
    (logged,) = make_trainer(tmp_path, evaluator).validate(Scripted(), loader(), verbose=False)
    assert {key: logged[f"val/{key}"] for key in expected.corpus} == pytest.approx(expected.corpus)


def test_training_outlasts_a_judge_whose_key_is_monitored(tmp_path, server, judge):
    class Outages(Scripted):
        def on_train_epoch_start(self):
            is_up = self.current_epoch == 1
            server.script = lambda body: word_judge(body["messages"][0]["content"]) if is_up else None

    secret = "sk-made-up-for-this-test"
    evaluator = CaptionEvaluator(REFERENCES, [CLAIR(judge(api_key=secret, cache=False, cache_dir=None, retries=0))])
    best, stopping = ModelCheckpoint(monitor=f"val/{KEY}", mode="max"), EarlyStopping(f"val/{KEY}", 0, 1, mode="max")
    options = {"max_epochs": 4, "num_sanity_val_steps": 0, "logger": TensorBoardLogger(tmp_path)}
    trainer = make_trainer(tmp_path, evaluator, best, stopping, **options)
    with pytest.warns(UserWarning, match="withheld"), mock.patch.object(trainer.logger, "log_metrics") as logged:
        trainer.fit(Outages(), loader(), loader(batch_size=len(SAMPLES)))
    assert (trainer.current_epoch, stopping.wait_count) == (4, 0)
    assert "epoch=1-" in best.best_model_path
    assert [f"val/{KEY}" in call.kwargs["metrics"] for call in logged.call_args_list] == [False, True, False, False]
    assert trainer.logged_metrics[f"val/clips/{KEY}/skipped"] == 10
    assert len(list(tmp_path.rglob("*.predictions.json"))) == 4
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_judge_can_be_written_in_yaml(tmp_path, monkeypatch, server, expected):
    def made(name, **arguments):
        return {"class_path": f"capmetrics_lightning.{name}", "init_args": arguments}

    judge = made("Judge", model="m", base_url=server.url, cache=False)
    evaluator = made("CaptionEvaluator", metrics=[made("CLAIR", judge=judge)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["train.py"])
    config = json.dumps({"trainer": {"accelerator": "cpu", "logger": False, "callbacks": [evaluator]}})
    cli = LightningCLI(WithData, args=["validate", "--config", config], seed_everything_default=False)
    assert cli.trainer.callbacks[0].last_report.corpus == {KEY: expected.corpus[KEY]}


def test_hugging_faces_trainer_outlasts_it_too(tmp_path):
    callback = CaptionTrainerCallback(
        metrics=[CLAIR(lambda prompt: "")], dataset=hugging_face.ROWS, generate=hugging_face.perfect_after_two_steps
    )
    trainer = hugging_face.make_trainer(tmp_path, callback, num_train_epochs=2, metric_for_best_model=KEY)
    with pytest.warns(UserWarning, match="withheld"):
        assert trainer.train().global_step == 2
    assert trainer.state.best_model_checkpoint is None


@pytest.mark.parametrize("position", range(4))
def test_each_is_a_reward(position, expected):
    metric, (clip, caption) = all_four(word_judge)[position], next(iter(PREDICTIONS.items()))
    rewards = MetricReward(metric, REFERENCES)([[caption, ""]], [clip])
    assert rewards.tolist() == [[expected.samples[metric.name][clip], 0]]


def test_a_withheld_metric_has_no_human_baseline():
    with pytest.warns(UserWarning, match="withheld"):
        corpus = human_baseline({"a": ["a dog", "a dog"]}, [CLAIR(lambda prompt: ""), "rouge_l"]).corpus
    assert corpus == pytest.approx({KEY: math.nan, "rouge_l": 1}, nan_ok=True)


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path))
    for name, content in (("p", PREDICTIONS), ("r", REFERENCES)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return lambda line: CliRunner().invoke(main, ["score", "p.json", "r.json", *shlex.split(line)])


def test_the_command(score, server, expected, monkeypatch):
    rubric = "--set 'rubric.criterion=It is true.'"
    result = score(f"-m clair,autodq,vdc,rubric {rubric} --judge tests.support.judges:word_judge --json")
    assert json.loads(result.stdout)["corpus"] == expected.corpus

    monkeypatch.setenv("LAB_KEY", "sk-made-up-for-this-test")
    flags = f"--judge model:7b --judge-url {server.url} --set judge.api_key_env=LAB_KEY"
    assert "Judge: 10 requests, 0 cached" in score(f"-m clair {flags}").stderr
    assert "Judge: 0 requests, 10 cached" in score(f"-m clair {flags} --save saved.json").stderr
    assert Report.load("saved.json").corpus == {KEY: expected.corpus[KEY]}
    assert server.requests[0]["headers"]["Authorization"] == "Bearer sk-made-up-for-this-test"

    server.die()
    beside, alone = (score(f"-m {names} {flags} --set judge.cache=false") for names in ("clair,rouge_l", "clair"))
    assert (beside.exit_code, alone.exit_code) == (0, 1)
    assert f"Warning: {KEY} is withheld" in beside.stderr
    assert "11 scored" in beside.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m clair", "--judge MODEL --judge-url URL"),
        ("-m clair --judge model", "needs --judge-url"),
        ("-m clair --judge model --set judge.api_key=sk-made-up", "judge.api_key_env"),
        ("-m clair --judge model --set api_key=sk-made-up", "judge.api_key_env"),
        ("-m clair --judge model --set judge.name=x,judge.API-KEY=sk-made-up", "judge.api_key_env"),
        ("-m clair --judge model --set judge.key:sk-made-up", "not 'judge.key...'"),
        ("-m clair --judge model --set judge.key:sk-made-up==", "no option 'key...'"),
        ("-m clair --judge model --set sk-made-up.x=1", "not among the metrics"),
        ("-m clair --judge model --set judge.cache=sk-made-up", "true or false"),
        ("-m clair --judge builtins:str --set judge.timeout=sk-made-up", "timeout must be"),
        ("-m rouge_l --judge model", "--judge applies to none"),
    ],
)
def test_mistakes_in_the_command(score, flags, message):
    result = score(flags)
    assert (result.exit_code, message in result.stderr, "sk-made-up" in result.output) == (1, True, False)


def test_sanity_checks_ask_nothing_and_still_find_mistakes(tmp_path):
    judge = Judge(word_judge)
    options = {"max_epochs": 1, "num_sanity_val_steps": 2, "check_val_every_n_epoch": 2}
    make_trainer(tmp_path, CaptionEvaluator(REFERENCES, [CLAIR(judge)]), **options).fit(Scripted(), loader(), loader())
    callback = CaptionTrainerCallback(
        metrics=[CLAIR(judge)], dataset=hugging_face.ROWS, generate=lambda model, rows: ["a dog"] * len(rows)
    )
    trainer = hugging_face.make_trainer(tmp_path, callback)
    callback.on_train_begin(trainer.args, trainer.state, trainer.control, model=trainer.model)
    # The judge works in order, so all that was started earlier comes before this.
    CLAIR(judge).score(["a cat"], [["a cat"]])
    assert judge.usage.requests == 1
    evaluator = CaptionEvaluator(REFERENCES, [VDCScore(judge, {"other": [("Who?", "a dog")]})])
    with pytest.raises(ValueError, match="There are no questions"):
        make_trainer(tmp_path, evaluator, **options).fit(Scripted(), loader(), loader())


def fail_in_lightning(metric, folder):
    class Failing(Scripted):
        def on_validation_batch_end(self, *_):
            raise MemoryError

    with pytest.raises(MemoryError):
        make_trainer(folder, CaptionEvaluator(REFERENCES, [metric])).validate(Failing(), loader(), verbose=False)


def fail_in_hugging_face(metric, folder):
    generate = mock.Mock(side_effect=[["a dog", "a cat"], MemoryError])
    callback = CaptionTrainerCallback(metrics=[metric], dataset=hugging_face.ROWS, generate=generate, batch_size=2)
    with pytest.raises(MemoryError):
        hugging_face.make_trainer(folder, callback).evaluate()


def reset_a_scorer(metric, folder):
    scorer = CaptionScorer(REFERENCES, [metric])
    scorer.update(list(PREDICTIONS.values()), ids=list(PREDICTIONS))
    scorer.reset()


@pytest.mark.parametrize("give_up", [fail_in_lightning, fail_in_hugging_face, reset_a_scorer])
def test_a_pass_that_is_given_up_stops_asking(tmp_path, give_up):
    gate = threading.Event()
    judge = Judge(lambda prompt: gate.wait() and "50")
    # This holds the judge's one thread, so the pass can only queue.
    CLAIR(judge).update(["first"], [["a cat"]])
    give_up(CLAIR(judge), tmp_path)
    gate.set()
    CLAIR(judge).score(["last"], [["a cat"]])
    assert judge.usage.requests == 2


@pytest.mark.parametrize("by_key", [False, True])
def test_twins_in_a_collection_count_each_batch_once(by_key):
    metric = CLAIR(lambda prompt: fields(prompt)["Caption"])
    collection = MetricCollection({"a": metric, "b": metric.clone()})
    for _ in range(2):
        for caption in ("25", "75"):
            collection.update([caption], [["a dog"]])
        found = {key: collection[key].compute() for key in "ba"} if by_key else collection.compute()
        assert found == {"a": 0.5, "b": 0.5}
        collection.reset()
    assert metric.judge.usage.requests == 2


def test_a_withheld_score_is_nan_to_hosts_that_need_its_key():
    metrics = [CLAIR(lambda prompt: "no verdict"), "rouge_l"]
    hooks = LmmsEvalHooks(metrics)
    entry = hooks.process_results({"references": ["a dog"]}, ["a dog"])["rouge_l"]
    compute = CaptionComputeMetrics({"a": ["a dog"]}, metrics, decode=lambda rows: ["a dog"], ids=["a"])
    with pytest.warns(UserWarning, match="is withheld"):
        assert math.isnan(hooks.aggregation("clair_own_prompt")([entry]))
    with pytest.warns(UserWarning, match="is withheld"):
        scores = compute(SimpleNamespace(predictions=[[1]], label_ids=None))
    assert scores == pytest.approx({"clair_own_prompt": math.nan, "rouge_l": 1}, nan_ok=True)
