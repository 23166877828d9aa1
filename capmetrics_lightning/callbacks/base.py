"""A callback that both Lightning namespaces accept."""

from typing import TYPE_CHECKING

import lightning.pytorch
import pytorch_lightning

if TYPE_CHECKING:
    # The hooks of the two bases take unrelated Trainer types, which no type checker can reconcile.
    Callback = lightning.pytorch.Callback
else:

    class Callback(lightning.pytorch.Callback, pytorch_lightning.Callback):
        """The namespaces define unrelated classes of this name, and each Trainer accepts only its own."""
