"""What the server of ``warm`` imports."""

import gc
import importlib

gc.disable()
for module in (
    "lightning",
    "pytorch_lightning",
    "numba",
    "open_clip",
    "pytest",
    "transformers.modeling_utils",
    "wandb",
):
    importlib.import_module(module)
# The collector would write to every object, and so copy its memory into each fork.
gc.freeze()
gc.enable()
