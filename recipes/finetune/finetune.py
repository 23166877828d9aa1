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
    SelfCritical,
    collate_captions,
    read_frames,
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
        self.model.decoder.train()
        self.model.generation_config.update(
            decoder_start_token_id=self.start, eos_token_id=self.end, pad_token_id=self.end, max_new_tokens=max_length
        )
        if weights is not None:
            self.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True)["state_dict"])
        elif stage == "self_critical":
            raise ValueError("The self-critical stage starts from a trained model. Pass --model.weights CHECKPOINT.")

    def encode(self, pixels: Tensor) -> dict[str, Any]:
        patches = self.model.encoder(pixels.flatten(0, 1)).last_hidden_state
        return {"encoder_outputs": BaseModelOutput(patches.reshape(len(pixels), -1, patches.shape[-1]))}

    def on_train_start(self) -> None:
        if self.stage == "self_critical":
            reward = CIDErDReward(self.trainer.datamodule.train_clips.references)
            self.step = SelfCritical(reward, self.samples, decode=self.tokenizer)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        inputs = self.encode(batch["pixels"])
        if self.stage == "self_critical":
            outputs = self.step(self.model, inputs, batch["ids"])
        else:
            outputs = {"loss": self.cross_entropy(inputs, batch["references"])}
        self.log("train/loss", outputs["loss"], prog_bar=True)
        return outputs

    def cross_entropy(self, inputs: Batch, clips: list[list[str]]) -> Tensor:
        captions = [references[torch.randint(len(references), ())] for references in clips]
        rows = self.tokenizer(captions, add_special_tokens=False)["input_ids"]
        tokens = torch.tensor(
            [[self.start, *row, *[self.end] * self.max_length][: self.max_length + 1] for row in rows],
            device=self.device,
        )
        logits = self.model(**inputs, decoder_input_ids=tokens[:, :-1]).logits
        counted = self_critical_mask(tokens[:, 1:], self.end)
        return torch.nn.functional.cross_entropy(logits[counted].float(), tokens[:, 1:][counted])

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        tokens = self.model.generate(**self.encode(batch["pixels"]))
        captions = [text.strip() for text in self.tokenizer.batch_decode(tokens, skip_special_tokens=True)]
        return {"ids": batch["ids"], "captions": captions, "references": batch["references"]}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW([part for part in self.parameters() if part.requires_grad], lr=self.learning_rate)


class CaptioningCLI(LightningCLI):
    def add_arguments_to_parser(self, parser: Any) -> None:
        parser.link_arguments("model.encoder", "data.encoder")


if __name__ == "__main__":
    CaptioningCLI(VideoCaptioner, VideoCaptions, save_config_callback=None)
