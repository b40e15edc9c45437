"""Refusing at once what cannot fit in memory."""

import psutil

from controversy.errors import InputError


def memory() -> int:
    """Give the bytes that this process may hold: the machine's, or a lower limit that is set."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, what: str, advice: str = "Make it smaller.") -> None:
    if needed > (available := memory()):
        raise InputError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, but there is "
            f"{available / 1e9:,.1f} GB. {advice}"
        )
