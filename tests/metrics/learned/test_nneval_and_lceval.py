import math

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from capmetrics_lightning import LCEval, NNEval, evaluate, human_agreement
from capmetrics_lightning.metrics.learned.classifier import SHIPPED_WEIGHTS
from capmetrics_lightning.metrics.learned.feature_network import FeatureNetwork
from capmetrics_lightning.text.lexicon.word_vectors import spacy_pipeline
from tests.support.samples import arguments, make_samples
from tests.support.spacy_models import require_pipeline

ANIMALS = ["dog", "horse", "bird", "cow", "sheep", "bear"]
HUMAN = {name: [f"a brown {name} walks in a field", f"the {name} walks across a field"] for name in ANIMALS}
MACHINE = {name: f"a {name} with a" for name in ANIMALS}

both = pytest.mark.parametrize("kind", [NNEval, LCEval])


@pytest.fixture(autouse=True)
def _pipeline():
    require_pipeline("en_core_web_md")


def scores(metric, captions, references):
    return metric.score(captions, [references] * len(captions))[metric.name].tolist()


@pytest.mark.parametrize(("kind", "shapes"), [(NNEval, [(72, 8), (72, 72), (2, 72)]), (LCEval, [(2, 16)])])
def test_the_score_is_the_published_network_on_scaled_features(kind, shapes):
    metric, given = kind(), arguments(make_samples())
    stored = load_file(SHIPPED_WEIGHTS / f"{kind.registry_name}.safetensors")
    values = np.stack(list(metric.features(given["preds"], given["target"]).values()), axis=1)
    shares = np.clip((values - stored["lowest"]) / (stored["highest"] - stored["lowest"]), 0, 1)
    values = 2 * (np.sqrt(shares) if kind is LCEval else shares) - 1
    for depth, shape in enumerate(shapes):
        assert stored[f"layers.{depth}.weight"].shape == shape
        logits = values @ stored[f"layers.{depth}.weight"].T + stored[f"layers.{depth}.bias"]
        values = np.maximum(logits, 0)
    expected = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    assert metric.score(**given)[metric.name].tolist() == pytest.approx(expected.tolist(), abs=1e-12)


def test_the_loss_by_hand():
    network = FeatureNetwork(1, ())
    network.fit_scaler(torch.tensor([[2.0], [6.0]], dtype=torch.float64))
    network.layers[0].load_state_dict({"weight": torch.tensor([[0.0], [2.0]]), "bias": torch.tensor([5.0, 5.0])})
    # Scaled, the features are 1 and 0, and so the log-odds are 2 and 0.
    loss = network.loss(torch.tensor([[6.0], [4.0]]).double(), torch.tensor([True, False]), torch.tensor([3.0, 1.0]))
    assert loss.item() == pytest.approx((3 * math.log1p(math.exp(-2)) + math.log(2)) / 4 + 1e-4 * 4 / 2, abs=1e-12)


@both
def test_no_feature_lowers_the_shipped_score(kind):
    with kind()._network() as network:
        shares = torch.rand(500, len(kind.feature_names), generator=torch.Generator().manual_seed(0))
        points = network.lowest + shares * (network.highest - network.lowest)
        for step in 0.1 * torch.eye(len(kind.feature_names)):
            assert (network(points + step).diff() - network(points).diff()).min() > -1e-12


@both
def test_the_shipped_weights_put_captions_in_a_sensible_order(kind):
    references = ["a man is riding a brown horse on the beach", "a person rides a horse by the sea", "a rider on sand"]
    captions = [references[0], "a man rides a horse", "a man is cooking", "two cats sleep"]
    found = scores(kind(), captions, references)
    assert 1 > found[0] > found[1] > found[2] > found[3] > 0
    assert scores(kind(), [""], references)[0] < 0.05


def test_keys_and_signature_say_what_the_scores_are():
    report = evaluate(MACHINE, HUMAN, ["nneval", "lceval"])
    assert list(report.corpus) == ["nneval_retrained", "lceval_retrained"]
    for settings in report.signature["metrics"].values():
        assert (settings["frequencies"], len(settings["weights"])) == ("coco-val", 16)
        assert settings["parser"].startswith("en_core_web_md-")


@pytest.mark.parametrize(("kind", "options"), [(NNEval, {"paper_recipe": True}), (LCEval, {"hidden_layer": True})])
def test_other_options_need_a_fit_and_come_back_from_the_file(kind, options, tmp_path):
    metric, references = kind(**options), ["a brown goat walks in a field"]
    with pytest.raises(ValueError, match=rf"not fitted.*shipped weights do not serve.*{next(iter(options))}=False"):
        scores(metric, ["a goat"], references)
    metric.fit(HUMAN, machine_captions=MACHINE, learning_rate=0.05).save(tmp_path / "weights")
    captions = ["the goat walks across a field", "a goat with a"]
    human, machine = scores(kind.load(tmp_path / "weights"), captions, references)
    assert human > 0.5 > machine
    assert [human, machine] == scores(metric, captions, references)


def test_clips_that_give_no_example_are_reported():
    with pytest.warns(UserWarning, match="2 of 8 clips lack a machine caption and two different references"):
        LCEval().fit({**HUMAN, "x": ["a b", "c"], "y": ["A cat.", "a cat"]}, machine_captions={**MACHINE, "y": "a"})
    with pytest.raises(ValueError, match=r"at least 2 clips with .* and 1 have them"):
        LCEval().fit(HUMAN, machine_captions={"dog": "a dog"})


def test_the_missing_download_is_named(monkeypatch):
    find_spec = spacy_pipeline.find_spec
    monkeypatch.setattr(spacy_pipeline, "find_spec", lambda name: find_spec(name) if name == "spacy" else None)
    with pytest.raises(ImportError, match="python -m spacy download en_core_web_md"):
        NNEval()


@pytest.mark.slow
def test_they_agree_with_flickr8k_at_least_as_well_as_cider_d_and_meteor(data):
    table = human_agreement(data / "human/flickr8k/flickr8k.json", ["nneval", "lceval", "cider_d", "meteor"])
    bar = max(table["cider_d"].tau_c, table["meteor"].tau_c)
    assert min(table["nneval_retrained"].tau_c, table["lceval_retrained"].tau_c) >= bar


def test_no_spelling_of_the_name_gives_the_bare_key():
    assert NNEval(name="NNEval").result_keys == ("nneval_retrained",)
