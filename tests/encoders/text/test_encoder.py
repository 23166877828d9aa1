import pickle

import pytest
from safetensors.torch import load_file, save_file

from capmetrics_lightning import BERTScore
from tests.support.samples import arguments, make_samples
from tests.support.text_models import save_tiny_model

BATCH = arguments(make_samples())


@pytest.fixture
def folder(tmp_path):
    return save_tiny_model(tmp_path)


def calls_of_layer(metric, number):
    calls = []
    metric._encoder.shared.model.encoder.layer[number].register_forward_hook(lambda *_: calls.append(1))
    return calls


def test_one_model_serves_all_layers_and_copies_and_upper_layers_do_not_run(folder):
    metric = BERTScore(folder, layer=1)
    lower, upper = calls_of_layer(metric, 0), calls_of_layer(metric, 1)
    metric.score(**BATCH)
    assert (bool(lower), upper) == (True, [])
    for other in (BERTScore(folder, layer=2), metric.clone(), pickle.loads(pickle.dumps(metric))):
        assert other._encoder.shared is metric._encoder.shared


@pytest.mark.parametrize("cache_bytes", [10**9, 20_000])
def test_references_are_encoded_once_in_memory_or_on_disk(folder, monkeypatch, cache_bytes):
    monkeypatch.setenv("CAPMETRICS_CACHE", str(folder / "cache"))
    metric = BERTScore(folder, layer=1, cache_bytes=cache_bytes)
    batch = [clip[0] for clip in BATCH["target"]], BATCH["target"][::-1]
    first, calls = metric.evaluate(*batch), calls_of_layer(metric, 0)
    assert (metric.evaluate(*batch), calls) == (first, [])
    assert bool(metric._encoder.shared.features._spill.size) == (cache_bytes < 10**9)


@pytest.mark.parametrize(("cache", "spill_bytes"), [("cache", 2000), ("config.json/cache", 10**9)])
def test_a_full_or_unwritable_disk_changes_no_score(folder, monkeypatch, cache, spill_bytes):
    monkeypatch.setenv("CAPMETRICS_CACHE", str(folder / cache))
    metric = BERTScore(folder, layer=1, cache_bytes=0, spill_bytes=spill_bytes)
    with pytest.warns(UserWarning, match="encoded again"):
        corpus = metric.evaluate(**BATCH).corpus
    assert metric._encoder.shared.features._spill.size <= 2000
    assert corpus == pytest.approx(BERTScore(folder, layer=1).evaluate(**BATCH).corpus, abs=1e-5)


def test_untrained_and_incomplete_models_are_refused(tmp_path):
    with pytest.raises(ValueError, match="as it was initialised"):
        BERTScore(save_tiny_model(tmp_path, trained=False), layer=1)
    BERTScore(tmp_path, layer=1, allow_untrained=True)
    weights = load_file(save_tiny_model(tmp_path) / "model.safetensors")
    weights = {name: value.clone() for name, value in weights.items() if "0.output.dense.weight" not in name}
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ValueError, match="lacks 1 weights"):
        BERTScore(tmp_path, layer=1)
    for file in [*tmp_path.glob("tokenizer*"), *tmp_path.glob("vocab*")]:
        file.unlink()
    with pytest.raises(ValueError, match="own tokenizer"):
        BERTScore(tmp_path, layer=1)
