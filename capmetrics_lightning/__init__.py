"""Caption metrics for torchmetrics and Lightning.

The names in ``__init__.pyi`` are imported on first use, since torch and Lightning take seconds to load.
"""

import lazy_loader

from capmetrics_lightning._version import __version__ as __version__
from capmetrics_lightning.support.pickling import restore as restore

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
