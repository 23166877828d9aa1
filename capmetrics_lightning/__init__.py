"""Caption metrics for torchmetrics and Lightning."""
