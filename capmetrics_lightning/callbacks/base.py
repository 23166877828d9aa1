"""A callback that both Lightning namespaces accept."""

from typing import TYPE_CHECKING

import lightning.pytorch
import pytorch_lightning

from capmetrics_lightning.support.pickling import Restorable

if TYPE_CHECKING:
    # The hooks of the two bases take unrelated Trainer types, which no type checker can reconcile.
    class Callback(Restorable, lightning.pytorch.Callback): ...
else:

    class Callback(Restorable, lightning.pytorch.Callback, pytorch_lightning.Callback):
        """The namespaces define unrelated classes of this name, and each Trainer accepts only its own."""

        def on_init_end(self, *arguments: object, **options: object) -> None:
            # Only Hugging Face's Trainer calls this, and it would go on to fail with an AttributeError.
            raise TypeError(
                f"{type(self).__name__} is for Lightning. In Hugging Face's Trainer, use CaptionTrainerCallback."
            )
