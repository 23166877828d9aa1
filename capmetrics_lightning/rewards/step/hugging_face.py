"""Sampling from a model of transformers, and scoring the samples under the very distribution that they came from."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from capmetrics_lightning.rewards.loss import self_critical_mask
from capmetrics_lightning.rewards.samples import special_ids
from capmetrics_lightning.rewards.step.dropout import without_dropout
from capmetrics_lightning.rewards.step.policy import (
    Samples,
    padded_with_end,
    repeated,
    token_log_probs,
    unwrapped,
    without_gradient,
)
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.transfer import integers

_DEFAULT_NEW_TOKENS = 64
# A sample that held one of these would need a further image, video or sound.
_MEDIA_TOKENS = [
    f"{kind}_token_{suffix}" for kind in ("image", "video", "audio", "vision_start") for suffix in ("id", "index")
]
# These have an entry for each token of the prompt.
_TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids", "cross_attention_mask")
_ALONG_THE_PROMPT = ("input_ids", "inputs_embeds", "attention_mask", *_TOKEN_TYPES)
# In bfloat16, rounding alone parts a token's two log-probabilities by some hundredths.
_MOST_MEAN_DIFFERENCE = 0.15


def end_ids(model: Any) -> list[int]:
    """Return the ids at which the model's own generation stops. BLIP's is its separator."""
    found = (
        model.generation_config.eos_token_id,
        getattr(model.config.get_text_config(decoder=True), "sep_token_id", None),
    )
    return [token for ids in found for token in special_ids("eos_token_id", ids, optional=True)]


class HuggingFacePolicy:
    """An encoder-decoder or decoder-only model. Of its ``generation_config``, only token ids and length count."""

    def __init__(self, model: Any, inputs: Any, ends: list[int], temperature: float, new_tokens: int | None) -> None:
        self.ends, self._wrapped, self._model, self._temperature = ends, model, unwrapped(model), temperature
        config, self._settings = self._model.config, self._model.generation_config
        longest = min((self._settings.max_length or math.inf) - 1, _DEFAULT_NEW_TOKENS)
        self._new_tokens = new_tokens or self._settings.max_new_tokens or longest
        self._has_encoder = config.is_encoder_decoder
        banned = [self._settings.pad_token_id, *(self._settings.suppress_tokens or ())]
        banned += [getattr(config, name, None) for name in _MEDIA_TOKENS]
        self._banned = sorted({token for token in banned if isinstance(token, int) and token >= 0} - set(ends))
        given = dict(inputs) if isinstance(inputs, Mapping) else {self._model.main_input_name: inputs}
        self._inputs = self._encoded(given) if self._has_encoder else self._padded_on_the_left(given)

    def sample(self, samples: int, *, check: bool) -> Samples:
        inputs = repeated(self._inputs, samples)
        prompts, tokens, drawn = self._generate(inputs, do_sample=True, top_k=0, output_scores=check)
        with without_dropout(self._wrapped, for_gradient=True):
            logits = self._wrapped(
                **self._with_samples(inputs, prompts, tokens), use_cache=False, return_dict=True
            ).logits
        log_probs = token_log_probs(self._adjusted(logits[:, -tokens.shape[1] :]), tokens)
        if check:
            self._check(drawn, tokens, log_probs.detach())
        return Samples(tokens, log_probs)

    def greedy(self) -> Tensor:
        return self._generate(self._inputs, do_sample=False)[1]

    def _encoded(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Drop the ground truth, and run the encoder once for all samples where it takes the inputs as they are."""
        has_labels = inputs.pop("labels", None) is not None
        own = {name: value for name, value in inputs.items() if not name.startswith("decoder_")}
        inputs = own if has_labels else inputs
        if set(own) - {"attention_mask"} != {self._model.main_input_name}:
            return inputs
        with without_dropout(self._wrapped, for_gradient=True):
            encoded = self._model.get_encoder()(**own, return_dict=True)
        del inputs[self._model.main_input_name]
        return {**inputs, "encoder_outputs": encoded}

    def _padded_on_the_left(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A decoder continues from the last position, and tokenizers pad on the right by default."""
        # PaliGemma's processor always adds labels, which are all -100 if there is no answer.
        if (labels := inputs.pop("labels", None)) is not None and (labels >= 0).any():
            raise ValueError(
                "The inputs have labels, so their input_ids hold the answer that the model is to write. Pass the "
                "prompts alone, as for generate."
            )
        padding = self._settings.pad_token_id
        if "input_ids" in inputs and padding not in (None, *self.ends):
            inputs.setdefault("attention_mask", (inputs["input_ids"] != padding).long())
        if (mask := inputs.get("attention_mask")) is None:
            return inputs
        if self._model.config.model_type == "blip" and not mask.all():
            raise ValueError("BLIP cannot continue padded prompts. Give the clips of a batch prompts of one length.")
        rows, order = torch.arange(len(mask), device=mask.device)[:, None], mask.long().argsort(dim=1, stable=True)
        return inputs | {name: inputs[name][rows, order] for name in _ALONG_THE_PROMPT if name in inputs}

    def _generate(self, inputs: dict[str, Any], **options: Any) -> tuple[Tensor, Tensor, Any]:
        """Return the decoder's prompts, the new tokens, and with ``output_scores`` what those were drawn from."""
        lengths = []

        def adjust(tokens: Tensor, logits: Tensor) -> Tensor:
            lengths.append(tokens.shape[1])
            return self._adjusted(logits)

        # generate changes the encoder's outputs in place.
        own = repeated(inputs, 1)
        with without_gradient(), without_dropout(self._wrapped, for_gradient=False), self._plain_settings():
            output = self._model.generate(
                **own, **options, logits_processor=[adjust], use_cache=True, return_dict_in_generate=True
            )
        prompts, tokens = output.sequences[:, : lengths[0]], output.sequences[:, lengths[0] :]
        return prompts, padded_with_end(tokens, self.ends), output.scores and output.scores[: tokens.shape[1]]

    @contextmanager
    def _plain_settings(self) -> Iterator[None]:
        """Whatever a call leaves open, ``generate`` takes from the model: beams, penalties, ``top_p`` and more."""
        own = self._settings
        plain = type(own)(
            bos_token_id=own.bos_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
            eos_token_id=self.ends,
            pad_token_id=self.ends[0] if own.pad_token_id is None else own.pad_token_id,
            max_new_tokens=self._new_tokens,
        )
        with ExitStack() as undo:
            for module in self._model.modules():
                if "generation_config" in vars(module):
                    undo.callback(setattr, module, "generation_config", module.generation_config)
                    module.generation_config = plain
            yield

    def _adjusted(self, logits: Tensor) -> Tensor:
        offsets = torch.zeros(logits.shape[-1], dtype=torch.float32, device=logits.device)
        offsets[integers([token for token in self._banned if token < len(offsets)], logits.device)] = -math.inf
        return torch.add(offsets, logits, alpha=1 / self._temperature)

    def _with_samples(self, inputs: dict[str, Any], prompts: Tensor, tokens: Tensor) -> dict[str, Any]:
        """Return the inputs of the pass whose last positions predict the tokens."""
        previous, more = torch.cat([prompts, tokens[:, :-1]], 1), tokens.shape[1] - 1
        name = "decoder_attention_mask" if self._has_encoder else "attention_mask"
        base = next(
            module
            for module in self._model.modules()
            if isinstance(module, import_extra("transformers", "trainer").PreTrainedModel)
        )
        if "inputs_embeds" in inputs and not self._has_encoder:
            read = {
                "inputs_embeds": torch.cat([inputs["inputs_embeds"], base.get_input_embeddings()(tokens[:, :-1])], 1)
            }
        else:
            read = {"decoder_input_ids" if self._has_encoder else "input_ids": previous}
        length = next(iter(read.values())).shape[1] - more
        # BLIP drops the last token of its prompt.
        mask = pad(inputs.get(name, tokens.new_ones(len(tokens), length))[:, :length], (0, more), value=1)
        found: dict[str, Any] = {**inputs, **read, name: mask}
        if self._has_encoder:
            return found
        if "inputs_embeds" in read:
            found.pop("input_ids", None)
        for key in inputs.keys() & _TOKEN_TYPES:
            last = inputs[key][:, -1:]
            # PaliGemma reads tokens of type 0 in both directions.
            last = torch.ones_like(last) if base.config.model_type == "paligemma" else last
            found[key] = torch.cat([inputs[key], *[0 * last if key == "mm_token_type_ids" else last] * more], 1)
        accepted = inspect.signature(base.forward).parameters
        if "logits_to_keep" in accepted:
            found["logits_to_keep"] = tokens.shape[1]
        # generate counts positions from the end of the padding. Qwen-VL works out its own, in three dimensions.
        if "position_ids" in accepted and not any(hasattr(module, "get_rope_index") for module in base.modules()):
            found["position_ids"] = (mask.long().cumsum(1) - 1).clamp(min=0)
        return found

    def _check(self, drawn: tuple[Tensor, ...], tokens: Tensor, log_probs: Tensor) -> None:
        theirs = torch.cat([token_log_probs(step[:, None], tokens[:, [at]]) for at, step in enumerate(drawn)], 1)
        difference = float((theirs - log_probs)[self_critical_mask(tokens, self.ends)].abs().mean())
        if not difference <= _MOST_MEAN_DIFFERENCE:
            raise ValueError(
                f"{type(self._model).__name__} gives its samples other log-probabilities in forward than in generate, "
                f"by {difference:.2f} a token, so the gradient would be wrong. Give SelfCritical your own sample= and "
                "logits=."
            )
