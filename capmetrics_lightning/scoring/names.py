"""The names of our metrics, and where their classes are."""

import re

# For the families that count words, these are the scorers without their ending, whose public classes are in `counting`.
METRICS = {
    "bleu": "lexical.bleu.BLEU",
    "meteor": "lexical.meteor.METEOR",
    "meteor_2005": "lexical.meteor_2005.METEOR2005",
    "rouge_l": "lexical.rouge_l.RougeL",
    "rouge_n": "lexical.rouge_n.RougeN",
    "rouge_w": "lexical.rouge_w.RougeW",
    "rouge_s": "lexical.rouge_s.RougeS",
    "cider_d": "lexical.cider.CIDErD",
    "cider_r": "lexical.cider_r.CIDErR",
    "cider_plain": "lexical.cider.CIDErPlain",
    "bertscore": "semantic.bertscore.BERTScore",
    "smurf": "semantic.smurf.SMURF",
    "wmd": "semantic.wmd.WMD",
    "wembsim": "semantic.wembsim.WEmbSim",
    "spice": "semantic.spice.SPICE",
    "chair": "semantic.chair.CHAIR",
    "sentence_similarity": "semantic.sentence_similarity.SentenceSimilarity",
    "fidelity": "semantic.fidelity.Fidelity",
    "visual_fidelity": "visual.visual_fidelity.VisualFidelity",
    "detail": "semantic.detail.DetailScore",
    "clip_score": "visual.clip_score.CLIPScore",
    "ref_clip_score": "visual.clip_score.RefCLIPScore",
    "siglip_score": "visual.clip_score.SigLIPScore",
    "emscore": "visual.emscore.EMScore",
    "emscore_ref": "visual.emscore.EMScoreRef",
    "pac_score": "visual.pac_score.PACScore",
    "video_pac_score": "visual.pac_score.VideoPACScore",
    "audiovisual": "visual.audiovisual.AudioVisualScore",
    "vifidel": "visual.vifidel.VIFIDEL",
    "tiger": "visual.tiger.TIGEr",
    "reo": "visual.reo.REO",
    "vilbertscore": "visual.vilbertscore.ViLBERTScore",
    "nneval": "learned.nneval.NNEval",
    "lceval": "learned.lceval.LCEval",
    "leic": "learned.leic.LEIC",
    "faier": "learned.faier.FAIEr",
    "umic": "learned.umic.UMIC",
    "clair": "judged.clair.CLAIR",
    "autodq": "judged.autodq.AutoDQ",
    "vdc": "judged.vdc.VDCScore",
    "caption_qa": "judged.caption_qa.CaptionQA",
    "checklist": "judged.checklist.Checklist",
    "rubric": "judged.rubric.RubricScore",
    "dense": "dense.activitynet.DenseCaptionScores",
    "soda_c": "dense.soda.SODA_c",
    "segment_f1": "dense.segments.SegmentF1",
    "paragraph": "dense.paragraph.ParagraphScores",
    "length": "diagnostic.length.CaptionLength",
    "distinct_captions": "diagnostic.distinct_captions.DistinctCaptions",
    "vocabulary": "diagnostic.vocabulary.VocabularySize",
    "repeated_ngrams": "diagnostic.repeated_ngrams.RepeatedNgrams",
    "dangling_endings": "diagnostic.dangling_endings.DanglingEndings",
    "novel_captions": "diagnostic.novel_captions.NovelCaptions",
}
DEFAULT_METRICS = ("bleu", "meteor", "rouge_l", "cider_d")


def usual_name(name: str) -> str:
    """Return our name for one that papers spell otherwise, such as ``ROUGE-L``. ``bleu_4`` is a key of ``bleu``."""
    spelled = re.sub("^bleu_[1-4]$", "bleu", as_key(name))
    return spelled if spelled in METRICS else name


def as_key(name: str) -> str:
    """Spell a name as result keys are spelled."""
    return re.sub("^bleu(?=[1-4])", "bleu_", name.lower().replace("-", "_"))
