"""Rewards for self-critical training, their baselines and the loss."""
