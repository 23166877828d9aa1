"""What the figures were measured on: python -m benchmarks.machine"""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path


def processor() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", details.read_text(), re.MULTILINE) if details.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


if __name__ == "__main__":
    software = f"{platform.system()}, Python {platform.python_version()} and torch {version('torch')}"
    print(f"Measured on {os.cpu_count()} CPU cores ({processor()}), with {software}.")
