"""Generating captions with a model of Hugging Face."""

from collections.abc import Mapping
from typing import Any

import torch

_USUAL_NEW_TOKENS = 256
# What `max_length` is in a generation config that says nothing of it.
_UNSET_LENGTHS = (None, 20)


def generate(
    model: Any, inputs: Mapping[str, Any], args: Any, options: Mapping[str, Any], device: torch.device | None
) -> dict[str, Any]:
    """Return the token ids as ``captions``, and the ``prompt_ids`` that they start with.

    Args:
        model: The Trainer's model.
        inputs: The processor's output.
        args: The training arguments, of which those of ``Seq2SeqTrainer`` may set the beams and the length.
        options: The user's keywords for ``model.generate``, which have the last word.
        device: Where the model works, if its weights may rest elsewhere.
    """

    def to_model(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(device or model.device, model.dtype if value.is_floating_point() else None)

    prompts = None if model.config.is_encoder_decoder else inputs.get("input_ids")
    settings = {"num_beams": getattr(args, "generation_num_beams", None)}
    if not {"max_length", "max_new_tokens"} & set(options):
        settings |= _length(model, args, 0 if prompts is None else prompts.shape[1])
    # Chat models sample by default, and Trainer turns the cache off for training.
    usual = {"do_sample": False, "use_cache": True} | {name: value for name, value in settings.items() if value}
    given = {
        name: to_model(value) for name, value in inputs.items() if name != "token_type_ids" or "pixel_values" in inputs
    }
    output = model.generate(**given, **(options if "generation_config" in options else usual | dict(options)))
    return {"captions": getattr(output, "sequences", output), "prompt_ids": prompts}


def _length(model: Any, args: Any, prompt_length: int) -> dict[str, Any]:
    if getattr(args, "generation_max_length", None):
        return {"max_length": args.generation_max_length}
    own = getattr(model, "generation_config", None)
    if own is not None and (own.max_new_tokens or own.max_length not in _UNSET_LENGTHS):
        return {}
    positions = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None) or 2**31
    return {"max_new_tokens": max(1, min(_USUAL_NEW_TOKENS, positions - prompt_length - 1))}
