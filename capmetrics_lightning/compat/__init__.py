"""pycocoevalcap's classes over our metrics: an evaluation script changes only its import lines."""

from capmetrics_lightning.compat.cider_d import CiderD
from capmetrics_lightning.compat.coco_eval import COCOEvalCap
from capmetrics_lightning.compat.scorers import Bleu, Cider, Meteor, Rouge
from capmetrics_lightning.compat.spice import Spice
from capmetrics_lightning.compat.tokenizer import PTBTokenizer

__all__ = ["Bleu", "COCOEvalCap", "Cider", "CiderD", "Meteor", "PTBTokenizer", "Rouge", "Spice"]
