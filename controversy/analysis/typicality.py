"""Whether optimised images still resemble a generator's plain samples (review, 3.3)."""

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

_MEASURES = ("brightness", "contrast", "colour", "fine detail", "coarse detail", "clipping")
_RARE = 0.01


def atypical(images: np.ndarray, samples: np.ndarray) -> list[str]:
    """Name, for each image, the measures that lie outside where 99% of plain samples do."""
    own, usual = (np.array([_measures(image) for image in each]) for each in (images, samples))
    spread = (usual.std(axis=0, ddof=1) + 0.02) * np.sqrt(1 + 1 / len(usual))
    scores = (own - usual.mean(axis=0)) / spread
    limit = -stdtrit(len(usual) - 1, _RARE / (2 * len(_MEASURES)))
    return [
        "; ".join(
            f"{'high' if z > 0 else 'low'} {name}"
            for name, z in zip(_MEASURES, row, strict=True)
            if abs(z) > limit
        )
        for row in scores
    ]


def _measures(image: Float[np.ndarray, "height width channel"]) -> list[float]:
    """Give each on a scale on which samples are roughly normal."""
    grey = image.mean(axis=2)

    def detail(gap: int) -> float:
        return (
            np.abs(grey[gap:] - grey[:-gap]).mean() + np.abs(grey[:, gap:] - grey[:, :-gap]).mean()
        ) / 2

    amounts = [
        grey.std(),
        image.std(axis=2).mean(),
        detail(1),
        detail(max(1, min(grey.shape) // 8)),
    ]
    clipped = np.mean((image == 0) | (image == 1))
    return [grey.mean(), *np.log(np.add(amounts, 0.005)), np.log(clipped + 0.02)]
