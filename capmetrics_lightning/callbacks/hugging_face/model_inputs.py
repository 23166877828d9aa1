"""Turning rows of a data set into what a model's ``generate`` takes, without the answers that they hold."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import torch

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.ids import clip_id
from capmetrics_lightning.video.clips import Clip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_video, check_videos
from capmetrics_lightning.video.sampling import Sampling

Row = Mapping[str, Any]
_MEDIA = ("image", "video")
_REMEDY = "Give the rows a 'prompt', 'messages', 'image' or 'video', or give the callback prompt= or generate=."


class ModelInputs:
    """The options are those of ``CaptionTrainerCallback``."""

    def __init__(self, prompt: str | None, videos: Any, num_frames: int) -> None:
        self._prompt = prompt
        self._videos = videos
        self._sampling = Sampling(num_frames=num_frames)

    def __call__(self, model: Any, processor: Any, rows: Sequence[Row]) -> Mapping[str, Any]:
        first, tokenizer = rows[0], getattr(processor, "tokenizer", processor)
        has_prompt = self._prompt is not None or _turns(first) is not None
        has_template = bool(getattr(processor, "chat_template", None))
        if "pixel_values" in first and not has_prompt and not has_template:
            return {"pixel_values": torch.stack([torch.as_tensor(row["pixel_values"]) for row in rows])}
        # A decoder's own input_ids hold the answer, and an encoder's do not.
        if "input_ids" in first and not has_prompt and model.config.is_encoder_decoder:
            return dict(tokenizer.pad([{"input_ids": row["input_ids"]} for row in rows], return_tensors="pt"))
        sees = hasattr(processor, "image_processor") or hasattr(processor, "image_mean")
        media = [self._media(row) if sees else [] for row in rows]
        is_chat = isinstance(_turns(first), list) or (has_template and (sees or _turns(first) is None))
        if not has_prompt and (is_chat or not media[0]):
            raise ValueError(f"There is no prompt for the model: the rows have only {list(first)}. {_REMEDY}")
        options: dict[str, Any] = {}
        if is_chat:
            takes_videos = getattr(processor, "video_processor", None) is not None
            chats = [self._chat(row, own, takes_videos) for row, own in zip(rows, media, strict=True)]
            texts = [
                processor.apply_chat_template(
                    chat if sees else _text_only(chat), add_generation_prompt=True, tokenize=False
                )
                for chat in chats
            ]
            # A template writes the special tokens itself, though some processors leave the first to the tokenizer.
            options = {"text": texts, "add_special_tokens": sees and not texts[0].startswith(tokenizer.bos_token or "")}
            images, videos = ([_blocks(chat, kind) for chat in chats] for kind in _MEDIA)
            if any(images):
                options["images"] = images
            if any(videos):
                options |= {"videos": [video for own in videos for video in own], "do_sample_frames": False}
                options["video_metadata"] = [
                    block["timing"] for chat in chats for turn in chat for block in turn["content"] if "timing" in block
                ]
        else:
            if has_prompt:
                options["text"] = [_turns(row) or self._prompt for row in rows]
            if any(media):
                options["images"] = [self._one_picture(row, own) for row, own in zip(rows, media, strict=True)]
        if "text" in options:
            # A decoder continues at the right end.
            options |= {"padding": True, "padding_side": "right" if model.config.is_encoder_decoder else "left"}
        return dict(processor(**options, return_tensors="pt"))

    def _media(self, row: Row) -> list[Any]:
        found = [row[kind] for kind in _MEDIA if row.get(kind) is not None]
        found += [one for kind in _MEDIA for one in row.get(f"{kind}s") or ()]
        if found or self._videos is None:
            return found
        return check_videos(self._videos, [clip_id(row["id"])], 1)

    def _chat(self, row: Row, media: list[Any], takes_videos: bool) -> list[dict[str, Any]]:
        """Return the turns before the answer, with each picture or video in a block of its own."""
        given = _turns(row) or self._prompt
        turns: list[dict[str, Any]]
        turns = [{"role": "user", "content": given}] if isinstance(given, str) else list(map(_given, given or ()))
        if not isinstance(row.get("prompt"), list):
            last_request = max((number for number, turn in enumerate(turns) if turn["role"] == "user"), default=-1)
            turns = turns[: last_request + 1]
        if not turns:
            raise ValueError(f"The {_name(row)} has no turn of the user. {_REMEDY}")
        for turn in turns:
            content = turn.get("content", ())
            blocks = [{"text": content}] if isinstance(content, str) else map(_given, content)
            turn["content"] = [{"type": next(filter(one.__contains__, _MEDIA), "text"), **one} for one in blocks]
        if not any(block["type"] in _MEDIA for turn in turns for block in turn["content"]):
            request = next((turn for turn in turns if turn["role"] == "user"), turns[0])
            request["content"] = [{"type": "image"}] * len(media) + request["content"]
        unused = iter(media)
        for turn in turns:
            turn["content"] = [new for old in turn["content"] for new in self._filled(row, old, unused, takes_videos)]
        return turns

    def _filled(self, row: Row, block: Row, unused: Any, takes_videos: bool) -> list[Row]:
        if block["type"] not in _MEDIA:
            return [block]
        own = (block[key] for key in (block["type"], "path", "url") if key in block)
        pictures, clip = self._pictures(row, next(chain(own, unused), None))
        if takes_videos and clip is not None and (count := len(pictures)) > 1:
            # Qwen-VL and others tell the model when each frame appears, and would assume 24 frames a second.
            rate = clip.frame_rate(self._sampling)
            timing = {"fps": rate, "duration": rate and count / rate, "frames_indices": list(range(count))}
            return [{"type": "video", "video": pictures, "timing": {"total_num_frames": count, **timing}}]
        return [{"type": "image", "image": picture} for picture in pictures]

    def _one_picture(self, row: Row, media: list[Any]) -> Any:
        pictures = [picture for source in media for picture in self._pictures(row, source)[0]]
        if len(pictures) != 1:
            raise ValueError(
                f"The {_name(row)} has {len(pictures)} pictures, and a processor without a chat template is given "
                "one a row. Put 'pixel_values' into the rows, or give the callback generate=."
            )
        return pictures[0]

    def _pictures(self, row: Row, source: Any) -> tuple[list[Any], Clip | None]:
        image = import_extra("PIL.Image", "video")
        if source is None:
            raise ValueError(f"The prompt of the {_name(row)} asks for more images or videos than the row has.")
        if isinstance(source, image.Image):
            return [source.convert("RGB")], None
        clip = source if isinstance(source, Clip | VideoError) else check_video(source, f"the {_name(row)}")
        if isinstance(clip, VideoError):
            raise clip
        if not isinstance(clip, Clip):
            raise TypeError(f"The {_name(row)} has embeddings, and the model needs frames. Pass generate=.")
        frames = (frame for part in clip.chunks(self._sampling) for frame in part)
        return [image.fromarray(frame.permute(1, 2, 0).cpu().numpy()) for frame in frames], clip


def _given(fields: Row) -> dict[str, Any]:
    """A ``Dataset`` gives each block the keys of all blocks, and Qwen's template takes a key for its content."""
    return {key: value for key, value in fields.items() if value is not None}


def _name(row: Row) -> str:
    return f"row {row['id']!r}" if "id" in row else f"row {row!r:.80}"


def _turns(row: Row) -> Any:
    return row.get("prompt") or row.get("messages") or None


def _blocks(chat: Sequence[Row], kind: str) -> list[Any]:
    return [block[kind] for turn in chat for block in turn["content"] if block["type"] == kind]


def _text_only(chat: Sequence[Row]) -> list[Row]:
    return [{**turn, "content": "".join(_blocks([turn], "text"))} for turn in chat]
