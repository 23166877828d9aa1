"""Caption metrics for torchmetrics and Lightning.

Names are imported on first use, since torch and Lightning take seconds to load.
"""

import importlib
from typing import TYPE_CHECKING

from capmetrics_lightning._version import __version__ as __version__

if TYPE_CHECKING:
    from capmetrics_lightning.analysis.agreement import human_agreement as human_agreement
    from capmetrics_lightning.analysis.comparison import compare as compare
    from capmetrics_lightning.analysis.consensus import select_consensus as select_consensus
    from capmetrics_lightning.analysis.html.page import write_html_report as write_html_report
    from capmetrics_lightning.analysis.human import human_baseline as human_baseline
    from capmetrics_lightning.analysis.intervals import confidence_intervals as confidence_intervals
    from capmetrics_lightning.analysis.probes import make_probes as make_probes
    from capmetrics_lightning.analysis.probes import probe_metrics as probe_metrics
    from capmetrics_lightning.analysis.slices import scores_by_slice as scores_by_slice
    from capmetrics_lightning.callbacks.evaluator import CaptionEvaluator as CaptionEvaluator
    from capmetrics_lightning.callbacks.reward_monitor import RewardMonitor as RewardMonitor
    from capmetrics_lightning.callbacks.writer import CaptionWriter as CaptionWriter
    from capmetrics_lightning.data.collate import collate_captions as collate_captions
    from capmetrics_lightning.data.events import Event as Event
    from capmetrics_lightning.data.events import EventReferences as EventReferences
    from capmetrics_lightning.data.formats.predictions import load_predictions as load_predictions
    from capmetrics_lightning.data.judgments import HumanJudgments as HumanJudgments
    from capmetrics_lightning.data.references import References as References
    from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder as CLIPEncoder
    from capmetrics_lightning.encoders.detection import Detector as Detector
    from capmetrics_lightning.encoders.joint.encoder import JointEncoder as JointEncoder
    from capmetrics_lightning.encoders.joint.model import JointModel as JointModel
    from capmetrics_lightning.encoders.resnet import ResNetEncoder as ResNetEncoder
    from capmetrics_lightning.metrics.base import CaptionMetric as CaptionMetric
    from capmetrics_lightning.metrics.dense.activitynet import DenseCaptionScores as DenseCaptionScores
    from capmetrics_lightning.metrics.dense.paragraph import ParagraphScores as ParagraphScores
    from capmetrics_lightning.metrics.dense.soda import SODA_c as SODA_c
    from capmetrics_lightning.metrics.diagnostic.dangling_endings import DanglingEndings as DanglingEndings
    from capmetrics_lightning.metrics.diagnostic.distinct_captions import DistinctCaptions as DistinctCaptions
    from capmetrics_lightning.metrics.diagnostic.length import CaptionLength as CaptionLength
    from capmetrics_lightning.metrics.diagnostic.novel_captions import NovelCaptions as NovelCaptions
    from capmetrics_lightning.metrics.diagnostic.repeated_ngrams import RepeatedNgrams as RepeatedNgrams
    from capmetrics_lightning.metrics.diagnostic.vocabulary import VocabularySize as VocabularySize
    from capmetrics_lightning.metrics.evaluation import evaluate as evaluate
    from capmetrics_lightning.metrics.learned.faier import FAIEr as FAIEr
    from capmetrics_lightning.metrics.learned.lceval import LCEval as LCEval
    from capmetrics_lightning.metrics.learned.leic import LEIC as LEIC
    from capmetrics_lightning.metrics.learned.nneval import NNEval as NNEval
    from capmetrics_lightning.metrics.learned.umic import UMIC as UMIC
    from capmetrics_lightning.metrics.lexical.bleu import BLEU as BLEU
    from capmetrics_lightning.metrics.lexical.cider import CIDErD as CIDErD
    from capmetrics_lightning.metrics.lexical.cider import CIDErPlain as CIDErPlain
    from capmetrics_lightning.metrics.lexical.frequencies import DocumentFrequencies as DocumentFrequencies
    from capmetrics_lightning.metrics.lexical.meteor import METEOR as METEOR
    from capmetrics_lightning.metrics.lexical.meteor_2005 import METEOR2005 as METEOR2005
    from capmetrics_lightning.metrics.lexical.rouge_l import RougeL as RougeL
    from capmetrics_lightning.metrics.lexical.rouge_n import RougeN as RougeN
    from capmetrics_lightning.metrics.lexical.rouge_s import RougeS as RougeS
    from capmetrics_lightning.metrics.lexical.rouge_w import RougeW as RougeW
    from capmetrics_lightning.metrics.report import Report as Report
    from capmetrics_lightning.metrics.semantic.bertscore import BERTScore as BERTScore
    from capmetrics_lightning.metrics.semantic.fidelity import Fidelity as Fidelity
    from capmetrics_lightning.metrics.semantic.sentence_similarity import SentenceSimilarity as SentenceSimilarity
    from capmetrics_lightning.metrics.semantic.smurf import SMURF as SMURF
    from capmetrics_lightning.metrics.semantic.spice import SPICE as SPICE
    from capmetrics_lightning.metrics.semantic.wembsim import WEmbSim as WEmbSim
    from capmetrics_lightning.metrics.semantic.wmd import WMD as WMD
    from capmetrics_lightning.metrics.visual.clip_score import CLIPScore as CLIPScore
    from capmetrics_lightning.metrics.visual.clip_score import RefCLIPScore as RefCLIPScore
    from capmetrics_lightning.metrics.visual.emscore import EMScore as EMScore
    from capmetrics_lightning.metrics.visual.emscore import EMScoreRef as EMScoreRef
    from capmetrics_lightning.metrics.visual.pac_score import PACScore as PACScore
    from capmetrics_lightning.metrics.visual.reo import REO as REO
    from capmetrics_lightning.metrics.visual.tiger import TIGEr as TIGEr
    from capmetrics_lightning.metrics.visual.vifidel import VIFIDEL as VIFIDEL
    from capmetrics_lightning.metrics.visual.vilbertscore import ViLBERTScore as ViLBERTScore
    from capmetrics_lightning.rewards.base import Reward as Reward
    from capmetrics_lightning.rewards.baselines import greedy_advantages as greedy_advantages
    from capmetrics_lightning.rewards.baselines import group_normalized_advantages as group_normalized_advantages
    from capmetrics_lightning.rewards.baselines import leave_one_out_advantages as leave_one_out_advantages
    from capmetrics_lightning.rewards.cider import CIDErDReward as CIDErDReward
    from capmetrics_lightning.rewards.clip_score import CLIPScoreReward as CLIPScoreReward
    from capmetrics_lightning.rewards.loss import self_critical_loss as self_critical_loss
    from capmetrics_lightning.rewards.loss import self_critical_mask as self_critical_mask
    from capmetrics_lightning.rewards.metric_reward import MetricReward as MetricReward
    from capmetrics_lightning.rewards.mix import RewardMix as RewardMix
    from capmetrics_lightning.rewards.trl import TRLReward as TRLReward
    from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize as ptb_tokenize
    from capmetrics_lightning.video import VideoError as VideoError
    from capmetrics_lightning.video import VideoSegment as VideoSegment
    from capmetrics_lightning.video import read_frames as read_frames

_HOMES = {
    "BERTScore": "metrics.semantic.bertscore",
    "BLEU": "metrics.lexical.bleu",
    "CIDErD": "metrics.lexical.cider",
    "CIDErDReward": "rewards.cider",
    "CIDErPlain": "metrics.lexical.cider",
    "CLIPEncoder": "encoders.clip.encoder",
    "CLIPScore": "metrics.visual.clip_score",
    "CLIPScoreReward": "rewards.clip_score",
    "CaptionEvaluator": "callbacks.evaluator",
    "CaptionLength": "metrics.diagnostic.length",
    "CaptionMetric": "metrics.base",
    "CaptionWriter": "callbacks.writer",
    "DanglingEndings": "metrics.diagnostic.dangling_endings",
    "DenseCaptionScores": "metrics.dense.activitynet",
    "Detector": "encoders.detection",
    "DistinctCaptions": "metrics.diagnostic.distinct_captions",
    "DocumentFrequencies": "metrics.lexical.frequencies",
    "EMScore": "metrics.visual.emscore",
    "EMScoreRef": "metrics.visual.emscore",
    "Event": "data.events",
    "EventReferences": "data.events",
    "FAIEr": "metrics.learned.faier",
    "Fidelity": "metrics.semantic.fidelity",
    "HumanJudgments": "data.judgments",
    "JointEncoder": "encoders.joint.encoder",
    "JointModel": "encoders.joint.model",
    "LCEval": "metrics.learned.lceval",
    "LEIC": "metrics.learned.leic",
    "METEOR": "metrics.lexical.meteor",
    "METEOR2005": "metrics.lexical.meteor_2005",
    "MetricReward": "rewards.metric_reward",
    "NNEval": "metrics.learned.nneval",
    "NovelCaptions": "metrics.diagnostic.novel_captions",
    "PACScore": "metrics.visual.pac_score",
    "ParagraphScores": "metrics.dense.paragraph",
    "REO": "metrics.visual.reo",
    "RefCLIPScore": "metrics.visual.clip_score",
    "References": "data.references",
    "RepeatedNgrams": "metrics.diagnostic.repeated_ngrams",
    "Report": "metrics.report",
    "ResNetEncoder": "encoders.resnet",
    "Reward": "rewards.base",
    "RewardMix": "rewards.mix",
    "RewardMonitor": "callbacks.reward_monitor",
    "RougeL": "metrics.lexical.rouge_l",
    "RougeN": "metrics.lexical.rouge_n",
    "RougeS": "metrics.lexical.rouge_s",
    "RougeW": "metrics.lexical.rouge_w",
    "SMURF": "metrics.semantic.smurf",
    "SODA_c": "metrics.dense.soda",
    "SPICE": "metrics.semantic.spice",
    "SentenceSimilarity": "metrics.semantic.sentence_similarity",
    "TIGEr": "metrics.visual.tiger",
    "TRLReward": "rewards.trl",
    "UMIC": "metrics.learned.umic",
    "VIFIDEL": "metrics.visual.vifidel",
    "ViLBERTScore": "metrics.visual.vilbertscore",
    "VideoError": "video",
    "VideoSegment": "video",
    "VocabularySize": "metrics.diagnostic.vocabulary",
    "WEmbSim": "metrics.semantic.wembsim",
    "WMD": "metrics.semantic.wmd",
    "collate_captions": "data.collate",
    "compare": "analysis.comparison",
    "confidence_intervals": "analysis.intervals",
    "evaluate": "metrics.evaluation",
    "greedy_advantages": "rewards.baselines",
    "group_normalized_advantages": "rewards.baselines",
    "human_agreement": "analysis.agreement",
    "human_baseline": "analysis.human",
    "leave_one_out_advantages": "rewards.baselines",
    "load_predictions": "data.formats.predictions",
    "make_probes": "analysis.probes",
    "probe_metrics": "analysis.probes",
    "ptb_tokenize": "text.tokenizers.ptb",
    "read_frames": "video",
    "scores_by_slice": "analysis.slices",
    "select_consensus": "analysis.consensus",
    "self_critical_loss": "rewards.loss",
    "self_critical_mask": "rewards.loss",
    "write_html_report": "analysis.html.page",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
