import io
from itertools import product

import lightning
import pytest
import torch
from torch import nn
from torch.nn.functional import dropout, pad

from capmetrics_lightning import CIDErDReward, MetricReward, RewardMonitor, SelfCritical, self_critical_mask
from tests.callbacks.scripted import make_trainer

pytestmark = pytest.mark.filterwarnings("ignore:.*samples have not ended")

REWARD = CIDErDReward.from_token_ids({"x": [[1, 2], [1, 1]], "y": [[2]], "z": [[3]]}, eos_id=0)


class Decoder(nn.Module):
    def __init__(self, words=3, length=3, spread=3):
        super().__init__()
        torch.manual_seed(0)
        self.length, self.spread, self.embedding = length, spread, nn.Embedding(words + 1, 8)
        self.gru, self.head = nn.GRU(8, 8, 2, batch_first=True, dropout=0.5), nn.Linear(8, words)

    def logits(self, clips, tokens):
        words = self.embedding(pad(tokens[:, :-1], (1, 0), value=self.head.out_features))
        return self.spread * self.head(dropout(self.gru(words + clips[:, None])[0] + words, 0.5, self.training))

    def sample(self, clips, greedy=False, change=lambda logits: logits):
        tokens = torch.zeros(len(clips), self.length, dtype=torch.long)
        for at in range(self.length):
            logits = change(self.logits(clips, tokens)[:, at])
            tokens[:, at] = logits.argmax(-1) if greedy else logits.softmax(-1).multinomial(1)[:, 0]
        return tokens.masked_fill(~self_critical_mask(tokens, 0), -100)


def make_step(reward=REWARD, **options):
    return SelfCritical(reward, **{"sample": Decoder.sample, "logits": Decoder.logits} | options)


def gradient(loss, model):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model.parameters()))])


@pytest.mark.parametrize(("baseline", "samples"), [("leave_one_out", 2), ("greedy", 1)])
def test_the_mean_gradient_is_the_exact_one_of_the_expected_reward(baseline, samples):
    model, clips = Decoder(spread=1).eval(), torch.tensor([[0.5], [-1.0]])
    rows, expected = torch.tensor(list(product(range(3), repeat=3))), 0
    for clip, name in zip(clips, "xy", strict=True):
        chances = model.logits(clip.expand(27, 1), rows).softmax(-1).gather(2, rows[..., None]).prod(1)[:, 0]
        expected = expected + (chances * REWARD(rows[None], [name])[0]).sum() / 2
    exact = gradient(-expected, model)
    result = make_step(baseline=baseline, samples=samples)(model.train(), clips.repeat(20_000, 1), ["x", "y"] * 20_000)
    assert (gradient(result["loss"], model) - exact).norm() < 0.04 * exact.norm()
    assert (model.training, model.gru.training, model.gru.dropout) == (True, True, 0.5)


def top_fifty(logits):
    return logits.masked_fill(logits < logits.topk(50).values[:, -1:], -torch.inf)


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ({"sample": lambda model, clips: model.sample(clips, change=top_fifty)}, "likelier"),
        ({"sample": lambda model, clips: model.sample(clips, change=lambda logits: logits / 0.8)}, "likelier"),
        ({"sample": lambda model, clips: model.sample(clips, greedy=True)}, "likelier"),
        ({"logits": lambda *call: Decoder.logits(*call).softmax(-1)}, "likelier"),
        ({"sample": lambda model, clips: model.sample(clips, change=lambda logits: logits / 1.3)}, "less likely"),
        ({"sample": lambda model, clips: pad(model.sample(clips), (1, 0), value=7)}, "less likely"),
        ({"logits": lambda *call: Decoder.logits(*call).roll(-1, 1)}, "less likely"),
        ({"logits": lambda *call: Decoder.logits(*call)[..., 0]}, r"logits= must return \[rows, length, vocabulary\]"),
        ({"sample": lambda model, clips: ["a dog"]}, "sample= must return token ids"),
    ],
)
def test_samples_that_do_not_follow_the_logits_are_refused(functions, cause):
    model, clips = Decoder(words=500, length=10), torch.randn(32, 1)
    make_step()(model, clips, ["x"] * 32)
    with pytest.raises(ValueError, match=cause):
        make_step(**functions)(model, clips, ["x"] * 32)


def test_a_sure_model_that_draws_a_rare_token_is_not_refused():
    model = Decoder(words=20, spread=12)
    steps = [make_step(samples=2)(model, torch.randn(1, 1), ["x"]) for _ in range(200)]
    assert all(step["loss"].isfinite() for step in steps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "mean"}, "baseline must be one of"),
        ({"samples": 1}, "use baseline='greedy'"),
        ({"samples": 0}, "samples must be an integer"),
        ({"logits": None}, "go together"),
        ({"temperature": 0.7}, "up to those two functions"),
        ({"reward": MetricReward("length")}, "takes text. Pass decode="),
        ({"reward": "cider_d"}, "takes a reward"),
        ({"reward": MetricReward("length"), "decode": str}, "cannot tell which token ends"),
        ({"eos_id": 2}, "reward was made with eos_id=0"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_step(**options)(Decoder(), torch.zeros(1, 1), ["x"])


def test_samples_that_do_not_end_are_pointed_out():
    with pytest.warns(UserWarning, match="of the first 5 samples have not ended after 3 tokens"):
        make_step()(Decoder(words=500), torch.zeros(1, 1), ["x"])


def test_it_opens_from_a_checkpoint_under_the_defaults():
    torch.save(SelfCritical(REWARD, 3, max_new_tokens=9), file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).reward.signature == REWARD.signature


def spell(row):
    return " ".join("abc"[token] for token in row if token)


@pytest.mark.parametrize("decoding", ["step", "monitor", "none"])
def test_lightning_learns_from_its_result_and_the_monitor_shows_it(tmp_path, decoding):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.decoder = Decoder(spread=1)
            self.step = make_step(baseline="group_normalized", decode=spell if decoding == "step" else None)

        def training_step(self, batch, batch_idx):
            return self.step(self.decoder, torch.zeros(4, 1), ["y"] * 4)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.03)

    module, monitor = Module(), RewardMonitor(decode=spell if decoding == "monitor" else None, every_n_steps=1)
    make_trainer(tmp_path, monitor, max_epochs=1).fit(module, [0] * 25)
    assert module.decoder.eval().sample(torch.zeros(1, 1), greedy=True).tolist() == [[2, 0, -100]]
    assert ("train/captions/length" in monitor.last_values) == (decoding != "none")
    assert {"train/reward/total", "train/advantage/flat"} <= monitor.last_values.keys()
