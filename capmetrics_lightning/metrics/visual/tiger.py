"""TIGEr."""

from torch import Tensor

from capmetrics_lightning.kernels.grounding import cosines, is_flat, rank_similarity, weight_similarity
from capmetrics_lightning.metrics.visual.grounded import GroundedMetric


class TIGEr(GroundedMetric):
    """TIGEr (Jiang et al., 2019), from 0 to 1: whether a caption stresses the regions that its references stress.

    Each text gives every region a grounding score. TIGEr is the mean of two similarities between the caption's scores
    and the mean of the references': of their order, and of their distribution. A caption that equals its only
    reference scores 0.75. The arithmetic is that of SeleenaJM/CapEval.

    The authors' vectors come from SCAN. By default CLIP stands in, and the key is ``tiger_clip``: such scores cannot
    be compared with published ones. Scoring a video is an extension, so state the frames with the score.

    Args:
        model: A ``CLIPEncoder``, or anything that it takes as its model. By default OpenAI's ViT-B/32.
        detector: A ``Detector`` or its model, whose 36 surest boxes replace the default grid of 35 windows.
        features: Your own vectors ``[regions, width]`` or ``[frames, regions, width]`` by id, in place of videos: a
            mapping, a .safetensors or .npz file, or a folder of .npy files.
        words: Your own vectors ``[words, width]`` by text, in the same forms or as a function of one text. No model is
            loaded then, and the regions come from ``features``, or as float ``videos``.
        backbone: Where ``words`` and the regions come from, for the key; ``"custom"`` by default. With ``"scan"`` you
            vouch that it is the authors' SCAN model, and the key is ``tiger``.
        num_frames: ``"middle"``, or the number of frames at even distances whose scores are averaged; None for all.
        by_sentence: Read a text that exceeds the model's context sentence by sentence, instead of cutting it. The key
            then ends in ``_by_sentence``.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the key.

    Example:
        >>> import torch
        >>> tiger = TIGEr(words={"a dog": torch.tensor([[0.8, 0.6]])})
        >>> tiger.score(["a dog"], [["a dog"]], videos=[torch.eye(2)])
        {'tiger_custom': tensor([0.7500], dtype=torch.float64)}
    """

    registry_name = "tiger"
    uniform_remark = "its regions are all alike, as in a black frame, so any caption would rank them rightly"

    def _compare(self, regions: Tensor, candidate: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        scores, target = cosines(regions, candidate), cosines(regions, references).mean(0)
        return ((rank_similarity(scores, target) + weight_similarity(scores, target)) / 2)[None], is_flat(target)
