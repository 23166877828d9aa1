import copy
import math
from itertools import product

import pytest
import torch
from torch.nn.parallel import DistributedDataParallel

from capmetrics_lightning import CIDErDReward, MetricReward, SelfCritical
from tests.recipes.tiny_models import vision_chat_model
from tests.rewards.step import models
from tests.rewards.step.models import END, IMAGE, PAD, START, VIDEO, VISION, WORDS, make

pytestmark = pytest.mark.filterwarnings("ignore:.*samples have not ended")

REFERENCES = {"a": [[6, 7], [6, 8, 9]], "b": [[10, 11, 7], [9]], "c": [[11]]}
SETTINGS_FOR_INFERENCE = {"num_beams": 3, "do_sample": True, "top_k": 2, "top_p": 0.5, "temperature": 0.3}
SETTINGS_FOR_INFERENCE |= {"repetition_penalty": 3.0, "no_repeat_ngram_size": 1, "min_new_tokens": 2}


def make_step(**options):
    return SelfCritical(CIDErDReward.from_token_ids(REFERENCES, eos_id=END), **{"max_new_tokens": 4} | options)


def log_probability(model, clip, tokens, banned, temperature=1.0, ends=(END,)):
    """One unpadded row, token by token, with the logits of the last position."""
    total, kind = 0, model.config.model_type
    for at, token in enumerate(tokens):
        before = torch.tensor([tokens[:at]], dtype=torch.long)
        if model.config.is_encoder_decoder:
            start = torch.tensor([[model.generation_config.decoder_start_token_id]])
            inputs = clip | {"decoder_input_ids": torch.cat([start, before], 1)}
        else:
            more = {"input_ids": before, "attention_mask": before**0, "mm_token_type_ids": 0 * before}
            more["token_type_ids"] = before**0
            more["inputs_embeds"] = model.get_input_embeddings()(before) if kind == "gpt2" else None
            given = models.prompt(START) | clip if kind == "blip" else clip
            inputs = {name: torch.cat([one, more[name]], 1) if name in more else one for name, one in given.items()}
        logits = model(**inputs, use_cache=False).logits[0, -1] / temperature
        total = total + logits.index_fill(0, torch.tensor(banned), -math.inf).log_softmax(0)[token]
        if token in ends:
            break
    return total


def gradient(loss, model):
    found = torch.autograd.grad(
        loss, [one for one in model.parameters() if one.requires_grad], allow_unused=True, materialize_grads=True
    )
    return torch.cat([part.flatten() for part in found])


def expected_loss(model, clips, result, banned, **options):
    samples = zip(clips, result["tokens"].tolist(), result["advantages"].tolist(), strict=True)
    terms = [
        -advantage * log_probability(model, clip, row, banned, **options)
        for clip, rows, advantages in samples
        for row, advantage in zip(rows, advantages, strict=True)
    ]
    return sum(terms) / len(terms)


@pytest.mark.parametrize("maker", models.MAKERS)
def test_the_gradient_is_that_of_each_sample_alone_without_dropout(maker):
    model, clips, batch = make(maker)
    model.generation_config.update(**SETTINGS_FOR_INFERENCE)
    settings, given = copy.deepcopy(model.generation_config), copy.deepcopy(batch)
    result = make_step(samples=3, temperature=1.5)(model, batch, ["a", "b"])
    assert all(module.training for module in model.modules())
    assert (model.generation_config, batch.keys()) == (settings, given.keys())
    assert all(torch.equal(batch[name], given[name]) for name in batch)

    media = [IMAGE, VIDEO, VISION] if "qwen" in maker.__name__ else [IMAGE] * hasattr(model.config, "image_token_id")
    expected = gradient(expected_loss(model.eval(), clips, result, [PAD, *media], temperature=1.5), model)
    assert expected.abs().max() > 0.01
    torch.testing.assert_close(gradient(result["loss"], model), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("baseline", ["leave_one_out", "greedy"])
def test_the_mean_gradient_is_the_exact_one_of_the_expected_reward(baseline):
    """Every caption of two tokens can be listed. There are two end ids, and settings that would bend the samples."""
    model, (clip, _), _ = make(models.gpt2)
    model.generation_config.update(**SETTINGS_FOR_INFERENCE, eos_token_id=[END, 5])
    rows = [[END], [5], *map(list, product(sorted(set(range(1, WORDS)) - {END, 5}), range(1, WORDS)))]
    chances = torch.stack([log_probability(model.eval(), clip, row, [PAD], ends=(END, 5)) for row in rows]).exp()
    assert chances.sum().item() == pytest.approx(1)
    rewards = CIDErDReward.from_token_ids(REFERENCES, eos_id=[END, 5])([rows], ["a"])[0]
    exact = gradient(-(chances * rewards).sum(), model)

    many = {name: values.expand(6000, -1) for name, values in clip.items()}
    result = make_step(baseline=baseline, max_new_tokens=2)(model.train(), many, ["a"] * 6000)
    assert (gradient(result["loss"], model) - exact).norm() < 0.08 * exact.norm()


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing_stays_on_and_runs_again_without_dropout(reentrant):
    model, clips, batch = make(models.gpt2)
    plain, passes = copy.deepcopy(model).eval(), []
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    result = make_step()(model, batch, ["a", "b"])
    model.transformer.h[0].attn.register_forward_pre_hook(lambda *_: passes.append(1))
    result["loss"].backward()
    found = torch.cat([weights.grad.flatten() for weights in model.parameters()])
    torch.testing.assert_close(found, gradient(expected_loss(plain, clips, result, [PAD]), plain), atol=1e-4, rtol=1e-3)
    assert passes == [1]
    # Cross-entropy beside the step would otherwise be run again without the dropout that it had.
    assert torch.equal(*(model.train()(**batch).logits for _ in range(2)))


def test_other_forms_of_one_batch_give_one_loss():
    model, _, batch = make(models.gpt2)
    model.generation_config.max_length = 4
    no_answer = {"labels": torch.full_like(batch["input_ids"], -100)}
    calls = [(model, batch), (model, batch["input_ids"]), (model, batch | no_answer)]
    results = []
    for call in [*calls, (torch.compile(model, backend="eager"), batch)]:
        torch.manual_seed(0)
        with torch.compiler.set_stance("force_eager"):
            results.append(make_step(max_new_tokens=None)(*call, ["a", "b"]))
    assert [result["loss"].item() for result in results] == pytest.approx([results[0]["loss"].item()] * 4)
    assert results[0]["tokens"].shape[-1] == 3


def test_autocast_loses_no_gradient():
    model, _, batch = make(models.llava)
    with torch.autocast("cpu", torch.bfloat16):
        result = make_step()(model, batch, ["a", "b"])
    result["loss"].backward()
    assert model.lm_head.weight.grad.any()


def test_the_encoder_runs_once_and_the_ground_truth_is_not_seen():
    model, _, batch = make(models.vision_encoder_decoder)
    passes = []
    model.encoder.register_forward_hook(lambda *call: passes.append(len(call[-1].last_hidden_state)))
    truth = {"labels": torch.tensor([[6, 7], [9, END]]), "decoder_input_ids": torch.tensor([[END, 6], [END, 9]])}
    results = []
    for inputs in (batch["pixel_values"], batch | truth):
        torch.manual_seed(1)
        results.append(make_step(baseline="greedy")(model, inputs, ["a", "b"])["loss"].item())
    assert (passes, results[0]) == ([2, 2], results[1])


def test_a_processor_s_batch_and_a_reward_for_text():
    model, processor = vision_chat_model()
    pictures = list(torch.randint(256, (2, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)))
    inputs = processor(
        pictures, ["user <image> assistant", "user <image> a red assistant"], padding=True, return_tensors="pt"
    )
    result = SelfCritical(MetricReward("length"), decode=processor, max_new_tokens=6)(model, inputs, ["a", "b"])
    texts = [processor.batch_decode(rows, skip_special_tokens=True) for rows in result["tokens"]]
    assert result["captions"] == texts
    assert result["rewards"]["total"].tolist() == [[len(text.split()) for text in clip] for clip in texts]


def test_mistakes_are_named():
    model, _, batch = make(models.gpt2)
    with pytest.raises(ValueError, match="input_ids hold the answer"):
        make_step()(model, batch | {"labels": batch["input_ids"]}, ["a", "b"])
    with pytest.raises(ValueError, match="10 captions for 3 ids"):
        make_step()(model, batch, ["a", "b", "c"])
    with pytest.raises(ValueError, match="end with the id 2, and the reward was made with eos_id=102"):
        SelfCritical(CIDErDReward.from_token_ids(REFERENCES, eos_id=102))(model, batch, ["a", "b"])
    with pytest.raises(ValueError, match="BLIP cannot continue padded prompts"):
        make_step()(make(models.blip)[0], batch, ["a", "b"])
    with pytest.raises(TypeError, match="Linear is no generating model"):
        make_step()(torch.nn.Linear(1, 1), batch, ["a", "b"])
    model.lm_head.register_forward_hook(lambda _, given, logits: logits.flip(-1) if torch.is_grad_enabled() else logits)
    with pytest.raises(ValueError, match="other log-probabilities in forward than in generate"):
        make_step()(model, batch, ["a", "b"])


def gradients_of_a_rank(rank, name):
    model, clips, _ = make(getattr(models, name))
    alone, wrapped = copy.deepcopy(model), DistributedDataParallel(model)
    for _ in range(2):
        model.zero_grad()
        torch.manual_seed(rank)
        make_step()(wrapped, clips[rank], ["ab"[rank]])["loss"].backward()
    torch.manual_seed(rank)
    own = gradient(make_step()(alone, clips[rank], ["ab"[rank]])["loss"], alone)
    return torch.cat([weights.grad.flatten() for weights in model.parameters()]).tolist(), own.tolist()


@pytest.mark.parametrize("name", ["gpt2", "vision_encoder_decoder"])
def test_two_ranks_get_the_mean_of_their_gradients(two_ranks, name):
    (first, own), (second, other) = two_ranks.run(gradients_of_a_rank, name)
    assert own != other
    assert first == second == pytest.approx([(a + b) / 2 for a, b in zip(own, other, strict=True)], abs=1e-5)
