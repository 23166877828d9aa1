"""Fine-tune a language model with TRL's GRPOTrainer to write captions, with CIDEr-D as the reward.

    python recipes/grpo.py [--model distilbert/distilgpt2] [--steps 30]

To stay small, the prompt lists what one of the quickstart's clips shows. For a vision-language model, add the frames
to the data set as TRL describes; the reward needs only the column of ids.
"""

import argparse

import torch
from datasets import Dataset
from quickstart import make_clips
from trl import GRPOConfig, GRPOTrainer

from capmetrics_lightning import CIDErDReward, MetricReward, RewardMix, TRLReward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a causal language model's name or folder")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--learning-rate", type=float, default=3e-5)
    parser.add_argument("--output", default="runs/grpo")
    options = parser.parse_args()

    clips = make_clips("train", 512)
    prompts = [f"Tags: {', '.join(clip['facts'].values())}. Caption:" for clip in clips]
    dataset = Dataset.from_dict({"id": [clip["ids"] for clip in clips], "prompt": prompts})
    parts = {
        "cider_d": CIDErDReward({clip["ids"]: clip["references"] for clip in clips}),
        "no_repetition": MetricReward("repeated_ngrams"),
    }
    reward = TRLReward(RewardMix(parts, shares={"cider_d": 0.8, "no_repetition": 0.2}), name="caption")

    settings = GRPOConfig(
        output_dir=options.output,
        max_steps=options.steps,
        learning_rate=options.learning_rate,
        per_device_train_batch_size=16,
        num_generations=8,
        max_completion_length=12,
        logging_steps=1,
        report_to="none",
        bf16=torch.cuda.is_available(),
        gradient_checkpointing=False,
    )
    GRPOTrainer(options.model, reward_funcs=reward, args=settings, train_dataset=dataset).train()


if __name__ == "__main__":
    main()
