"""Fine-tune a Hugging Face vision-encoder-decoder on a folder of videos and an annotation file.

Give it one YAML for the stage and one for the hardware; each stage's file opens with its command.
"""

from pathlib import Path
from typing import Any, Literal

import lightning
import torch
from lightning.pytorch.cli import LightningCLI
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from transformers import AutoImageProcessor, AutoModel, AutoModelForCausalLM, AutoTokenizer, VisionEncoderDecoderModel
from transformers.modeling_outputs import BaseModelOutput

from capmetrics_lightning import (
    CIDErDReward,
    References,
    collate_captions,
    leave_one_out_advantages,
    read_frames,
    self_critical_loss,
    self_critical_mask,
)

Batch = dict[str, Any]


class Clips(Dataset[Batch]):
    def __init__(self, references: References, videos: Path, processor: Any, num_frames: int) -> None:
        self.references, self.ids, self.processor, self.num_frames = references, list(references), processor, num_frames
        self.files = {path.stem: path for path in videos.iterdir()}
        missing = [name for name in self.ids if name not in self.files]
        if missing:
            raise FileNotFoundError(f"{videos} lacks {len(missing)} of {len(self.ids)} videos, such as {missing[:3]}.")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Batch:
        name = self.ids[index]
        frames = read_frames(self.files[name], num_frames=self.num_frames)
        pixels = self.processor(list(frames), return_tensors="pt")["pixel_values"]
        return {"ids": name, "pixels": pixels, "references": self.references[name]}


class VideoCaptions(lightning.LightningDataModule):
    """``videos`` holds ``<id>.mp4`` or the like; ``annotations`` is any file that ``References.load`` reads."""

    def __init__(
        self,
        videos: Path,
        annotations: Path,
        encoder: str,
        train_split: str = "train",
        val_split: str = "val",
        num_frames: int = 4,
        batch_size: int = 16,
        num_workers: int = 4,
    ) -> None:
        super().__init__()
        processor = AutoImageProcessor.from_pretrained(encoder)
        self.train_clips, self.val_clips = (
            Clips(References.load(annotations, split=split), videos, processor, num_frames)
            for split in (train_split, val_split)
        )
        self.options = {"batch_size": batch_size, "num_workers": num_workers, "collate_fn": collate_captions}

    def train_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(self.train_clips, shuffle=True, **self.options)

    def val_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(self.val_clips, **self.options)


class VideoCaptioner(lightning.LightningModule):
    """The decoder attends to the patches of all frames. The encoder stays frozen.

    Args:
        encoder: An image model's name or folder.
        decoder: That of a language model of the GPT-2 family, which gets cross-attention added.
        stage: What is optimised.
        weights: A checkpoint of the earlier stage to start from.
        samples: Captions sampled for each clip in the self-critical stage.
        max_length: The most tokens in a caption.
        learning_rate: For AdamW.
    """

    def __init__(
        self,
        encoder: str = "facebook/dinov2-small",
        decoder: str = "distilbert/distilgpt2",
        stage: Literal["cross_entropy", "self_critical"] = "cross_entropy",
        weights: Path | None = None,
        samples: int = 5,
        max_length: int = 24,
        learning_rate: float = 1e-4,
    ) -> None:
        super().__init__()
        self.stage, self.samples, self.max_length, self.learning_rate = stage, samples, max_length, learning_rate
        self.tokenizer = AutoTokenizer.from_pretrained(decoder)
        self.start, self.end = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        self.model = VisionEncoderDecoderModel(
            encoder=AutoModel.from_pretrained(encoder),
            decoder=AutoModelForCausalLM.from_pretrained(decoder, add_cross_attention=True),
        )
        self.model.encoder.requires_grad_(False).eval()
        # With dropout, captions would be sampled from another model than the one whose gradient is taken.
        self.model.decoder.train(stage == "cross_entropy")
        if weights is not None:
            self.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True)["state_dict"])
        elif stage == "self_critical":
            raise ValueError("The self-critical stage starts from a trained model. Pass --model.weights CHECKPOINT.")

    def tokenize(self, captions: list[str]) -> list[list[int]]:
        return self.tokenizer(captions, add_special_tokens=False)["input_ids"]

    def decode(self, tokens: Tensor) -> list[str]:
        return [text.strip() for text in self.tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    def encode(self, pixels: Tensor) -> Tensor:
        patches = self.model.encoder(pixels.flatten(0, 1)).last_hidden_state
        return patches.reshape(len(pixels), -1, patches.shape[-1])

    def generate(self, patches: Tensor, **options: Any) -> Tensor:
        special = {"decoder_start_token_id": self.start, "eos_token_id": self.end, "pad_token_id": self.end}
        encoded = BaseModelOutput(last_hidden_state=patches)
        return self.model.generate(encoder_outputs=encoded, max_new_tokens=self.max_length, **special, **options)[:, 1:]

    def token_log_probs(self, patches: Tensor, tokens: Tensor) -> Tensor:
        previous = torch.nn.functional.pad(tokens[:, :-1], (1, 0), value=self.start)
        logits = self.model(encoder_outputs=(patches,), decoder_input_ids=previous).logits
        return logits.float().log_softmax(-1).gather(-1, tokens[..., None]).squeeze(-1)

    def on_train_start(self) -> None:
        if self.stage == "self_critical":
            references = self.trainer.datamodule.train_clips.references
            token_references = {name: self.tokenize(list(captions)) for name, captions in references.items()}
            self.reward = CIDErDReward.from_token_ids(token_references, eos_id=self.end)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        step = self.cross_entropy_step if self.stage == "cross_entropy" else self.self_critical_step
        outputs = step(batch, self.encode(batch["pixels"]))
        self.log("train/loss", outputs["loss"], prog_bar=True)
        return outputs

    def cross_entropy_step(self, batch: Batch, patches: Tensor) -> dict[str, Any]:
        captions = [references[torch.randint(len(references), ())] for references in batch["references"]]
        rows = [(row + [self.end] * self.max_length)[: self.max_length] for row in self.tokenize(captions)]
        tokens = torch.tensor(rows, device=self.device)
        return {"loss": -self.token_log_probs(patches, tokens)[self_critical_mask(tokens, self.end)].mean()}

    def self_critical_step(self, batch: Batch, patches: Tensor) -> dict[str, Any]:
        patches = patches.repeat_interleave(self.samples, dim=0)
        sampled = self.generate(patches, do_sample=True, top_k=0)
        tokens = sampled.reshape(len(batch["ids"]), self.samples, -1)
        rewards = self.reward(tokens, batch["ids"])
        advantages = leave_one_out_advantages(rewards)
        log_probs = self.token_log_probs(patches, sampled).view_as(tokens)
        loss = self_critical_loss(log_probs, tokens, advantages, eos_id=self.end)
        return {"loss": loss, "rewards": rewards, "advantages": advantages, "captions": list(map(self.decode, tokens))}

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        captions = self.decode(self.generate(self.encode(batch["pixels"])))
        return {"ids": batch["ids"], "captions": captions, "references": batch["references"]}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW([part for part in self.parameters() if part.requires_grad], lr=self.learning_rate)


class CaptioningCLI(LightningCLI):
    def add_arguments_to_parser(self, parser: Any) -> None:
        parser.link_arguments("model.encoder", "data.encoder")


if __name__ == "__main__":
    CaptioningCLI(VideoCaptioner, VideoCaptions, save_config_callback=None)
