import multiprocessing
import os
import shutil
import subprocess
import sys

import pytest
import torch

from capmetrics_lightning import METEOR, evaluate
from capmetrics_lightning.data.coco_distribution import distribution_file
from capmetrics_lightning.metrics.lexical import meteor_aligner, meteor_batches
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from tests.support.tiny_meteor import PAIRS, table_text, write_meteor_folder


def score(candidate, *references, **options):
    return METEOR(**options).score([candidate], [list(references)])["meteor"].item()


def statistics(candidate, *references):
    return METEOR().evaluate([candidate], [list(references)], ids=["a"]).statistics["meteor"].rows["a"]


def test_worked_example():
    pair = "a man is riding a bike", "a guy rides a bicycle"
    assert statistics(*pair) == [6, 5, 3, 2, 0, 0, 2, 2, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 2, 4, 4, 2]
    assert score(*pair) == pytest.approx(0.2656100362814725, abs=1e-15)


@pytest.mark.parametrize(
    ("candidate", "reference", "expected"),
    [
        pytest.param("A dog runs.", "a dog runs", 1, id="identical"),
        pytest.param("dogs", "dog", 0, id="an inexact match is not worth a chunk"),
        pytest.param("a dogs", "a dog", 0.7, id="but joins one"),
        pytest.param("tv", "v8", 1, id="equal Java hashes"),
        pytest.param("", "a dog", 0, id="empty candidate"),
        pytest.param("a dog", "...", 0, id="empty reference"),
        pytest.param("", "...", 0, id="both empty"),
    ],
)
def test_quirks(candidate, reference, expected):
    assert score(candidate, reference) == pytest.approx(expected, abs=1e-15)


def test_the_first_reference_is_kept_on_a_tie():
    assert statistics("zebra", "one two three", "one")[1] == 3
    assert statistics("zebra", "one", "one two three")[1] == 1


def test_a_complete_sample_adds_no_chunk_to_the_corpus():
    meteor = METEOR()
    meteor.update(["zebra piano", "zebra piano"], [["zebra piano"], ["piano zebra"]])
    assert meteor.compute().item() == pytest.approx(1 - 0.6 * (2 / 4) ** 0.2)


def test_it_is_a_default_metric():
    report = evaluate({"a": "a dog", "b": "a cat"}, {"a": ["a dog"], "b": ["a cat"]})
    assert list(report.signature["metrics"]) == ["bleu", "meteor", "rouge_l", "cider_d"]


def test_tokenizers_do_not_share_prepared_references():
    assert score("a dog", "a dog !") == 1
    assert score("a dog", "a dog !", tokenizer="none") < 1


def test_a_named_folder_is_used_and_shows_in_the_signature(tmp_path, monkeypatch):
    score("compiled code", "stays in the usual folder")
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "cache"))
    folder = write_meteor_folder(tmp_path / "one")
    precision, recall = (0.25 + 0.6 * 0.75) / 1, (0.25 + 3 * 0.6 * 0.75) / 2.5
    assert score("a sprints", "a runs very fast", data_dir=folder) == pytest.approx(
        1 / (0.15 / precision + 0.85 / recall)
    )
    other = write_meteor_folder(tmp_path / "two", table_text(PAIRS[:1]))
    labels = [METEOR(data_dir=data_dir).settings["data"] for data_dir in (None, folder, other)]
    assert labels[0] == "official"
    assert len(set(labels)) == 3


def test_a_copy_of_the_official_files_is_official(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("meteor-1.5.jar", "data/paraphrase-en.gz"):
        shutil.copy(distribution_file(f"meteor/{name}"), tmp_path / name)
    assert METEOR(data_dir=str(tmp_path)).settings == METEOR().settings


@pytest.mark.parametrize("name", ["meteor-1.5.jar", "data/paraphrase-en.gz"])
def test_missing_data_fail_at_construction(tmp_path, name):
    (write_meteor_folder(tmp_path) / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"{name}.*pip install"):
        METEOR(data_dir=tmp_path)


def test_a_missing_distribution_fails_at_construction(monkeypatch):
    monkeypatch.setattr("importlib.metadata.distributions", lambda **_: [])
    with pytest.raises(FileNotFoundError, match="pip install"):
        METEOR()


def test_a_damaged_jar_fails_at_construction(tmp_path):
    (write_meteor_folder(tmp_path) / "meteor-1.5.jar").write_text("not a jar")
    with pytest.raises(ValueError, match=r"damaged.*pip install"):
        METEOR(data_dir=tmp_path)


def test_tiny_caches_change_nothing(monkeypatch):
    monkeypatch.setattr(meteor_batches, "_WORD_CACHE_BYTES", 1)
    monkeypatch.setattr(meteor_batches, "_REFERENCE_CACHE_BYTES", 1)
    aligner = meteor_aligner.MeteorAligner(meteor_aligner.find_meteor_files())
    for _ in range(2):
        rows = aligner.statistics(["a dog", "a cat"], [["a dog"], ["the cat"]], shared_tokenizer("none"))
        assert rows[:, 21].tolist() == [2, 1]
    assert (len(aligner._words), len(aligner._references)) == (0, 0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_before_and_after_a_fork(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(meteor_batches, "_REFERENCE_WORDS_A_THREAD", 1)

    # Only the aligner runs in the child, where torch's own OpenMP threads would hang.
    def check():
        aligner = meteor_aligner.shared_aligner(meteor_aligner.find_meteor_files())
        rows = aligner.statistics(["a dog", "a zebra"] * 10, [["a dog"]] * 20, shared_tokenizer("none"))
        assert rows[:, 21].tolist() == [2, 1] * 10

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.slow
def test_published_score_without_java_or_a_writable_folder(data, tmp_path, pytestconfig):
    script = (
        "import pathlib, sys, capmetrics_lightning, tests.support.datasets as datasets;"
        "print(capmetrics_lightning.evaluate(*datasets.msrvtt_test(pathlib.Path(sys.argv[1]))).corpus['meteor'])"
    )
    (tmp_path / "file").touch()
    environment = {**os.environ, "PATH": str(tmp_path), "CAPMETRICS_CACHE": str(tmp_path / "file/cache")}
    output = subprocess.check_output([sys.executable, "-c", script, data], env=environment, cwd=pytestconfig.rootpath)
    assert float(output) == pytest.approx(0.246945, abs=5e-7)
