"""Figures as text, in the report and in the terminal alike."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def percent(share: float, digits: int = 1) -> str:
    """Format a share, without rounding a simulation up to certainty."""
    text = f"{share:.{digits}%}"
    return f">{1 - 0.01 / 10**digits:.{digits}%}" if text.startswith("100") else text


def part(settings: Any) -> str:
    """Write a part's settings as a call, leaving out what was not set."""
    if isinstance(settings, list):
        return f"[{', '.join(map(part, settings))}]"
    if not isinstance(settings, Mapping):
        return f"{settings:.4g}" if isinstance(settings, float) else str(settings)
    given = [f"{k}={part(v)}" for k, v in settings.items() if k != "kind" and v is not None]
    return f"{settings.get('kind', '')}({', '.join(given)})"


def encoders(settings: Mapping[str, Any]) -> dict[str, str]:
    """Say which layer and pooling each network has, once for all the instances that agree."""
    each = {
        (re.sub(r"\[\d+]", "", name), about): name for name, about in settings["encoders"].items()
    }
    names = [name for name, _ in each]
    return {
        short if names.count(short) == 1 else name: about for (short, about), name in each.items()
    }


def summary(record: Mapping[str, Any]) -> str:
    """Sum up a `result.json` in a few lines."""
    settings = record["settings"]
    count = len(record["stimuli"])
    lines = [f"{count} {'stimulus' if count == 1 else 'stimuli'} for {', '.join(record['models'])}"]
    if settings["size"] < count:
        lines[0] = f"{settings['size']} trials of {lines[0]}"
    for title, key in (("these stimuli", "recovery"), ("random sets", "baseline")):
        estimate = record[key]
        low, high = estimate["interval"]
        lines.append(
            f"  {title:14} recovery {percent(estimate['accuracy']):>6} ({low:.2%} to {high:.2%}), "
            f"information {estimate['information']:.3f} of {settings['most_information']:.3f} nats"
        )
    lines.append(f"  Random sets come from {settings['reference']}.")
    lines += [f"  {name}: {about}" for name, about in encoders(settings).items()]
    if scores := [row["score"] for row in record["stimuli"] if "score" in row]:
        accepted = sum(row["status"] == "accepted" for row in record["stimuli"])
        lines.append(
            f"  {accepted} of {len(scores)} accepted, with scores from {min(scores):.3f} to "
            f"{max(scores):.3f}."
        )
    if "low_ranks" in record:
        lines.append(
            f"  The low ranks sum to {record['low_ranks']:.3f}, which is the least possible."
        )
    return with_notes(lines, record["notes"])


def with_notes(lines: Sequence[str], notes: Sequence[str]) -> str:
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])
