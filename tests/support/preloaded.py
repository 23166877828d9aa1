"""What the server of ``warm`` imports."""

import gc
import importlib

MODELS = ("bert", "detr", "resnet", "roberta", "vilt")
MODULES = (
    "lightning",
    "pytorch_lightning",
    "numba",
    "open_clip",
    "pytest",
    "transformers.models.auto.modeling_auto",
    "wandb",
)

gc.disable()
try:
    for module in (*MODULES, *(f"transformers.models.{model}.modeling_{model}" for model in MODELS)):
        importlib.import_module(module)
finally:
    # The collector would write to every object, and so copy its memory into each fork.
    gc.freeze()
    gc.enable()
