"""Checks of options."""

import math


def true_or_false(option: str, value: bool) -> bool:
    """Return ``value`` if it is a bool. Any word would count as true."""
    if not isinstance(value, bool):
        raise TypeError(f"{option} must be True or False, not {value!r:.80}.")
    return value


def whole_number(option: str, value: int, lowest: int, highest: float = math.inf) -> int:
    """Return ``value`` if it is an integer within the bounds."""
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        bounds = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise ValueError(f"{option} must be an integer {bounds}, not {value!r}.")
    return value


def positive_number(option: str, value: float) -> float:
    """Return ``value`` as a float if it is finite and above zero."""
    # torch.compile of torch 2.6 cannot trace a union of types.
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < math.inf:
        raise ValueError(f"{option} must be a finite number above 0, not {value!r}.")
    return float(value)
