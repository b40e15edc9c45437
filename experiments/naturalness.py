"""Power against naturalness: RSA designs for the same models and noise, in five spaces.

The models are stages 1 to 3 of ResNet-18 and ResNet-50 at 64 px, and a set has 8 images. Half of
the V4 photos are the bank, and fix each model's scale. Every set is judged under the same jitter.
Naturalness is an image's mean cosine with its five nearest photos of the other half in DINOv2,
which no search sees. Run: python experiments/naturalness.py [FIGURE.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

import controversy as cv

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

SIDE, SIZE, STEPS = 64, 8, 40


def sets_and_errors(bank: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
    models = {}
    for name in ("resnet18", "resnet50"):
        layers = cv.models.encoder(
            f"timm:{name}.a1_in1k", ["layer1", "layer2", "layer3"], pool=2, size=SIDE
        )
        models |= {f"{name} {layer}": own for layer, own in layers.models.items()}
    ensemble = cv.Ensemble(models, cv.Geometry(noise=3.0, channels=50))
    selected = cv.design(ensemble, cv.Bank(bank), size=SIZE).stimuli
    judged = cv.recover(ensemble, selected, cv.Pixels(SIDE), reference=bank)
    found = {
        "random photos": (bank[:200] / 255, 1 - judged.baseline.accuracy),
        "selected photos": (selected, 1 - judged.accuracy),
    }
    for name, space in (
        ("autoencoder", cv.generators.diffusers("stabilityai/sd-vae-ft-mse", SIDE)),
        ("Fourier", cv.Fourier(SIDE)),
        ("pixels", cv.Pixels(SIDE)),
    ):
        search = cv.Gradient(steps=STEPS)
        design = cv.design(
            ensemble, space, cv.PairwiseError(), size=SIZE, search=search, reference=bank
        )
        found[name] = design.stimuli, 1 - design.recovery.accuracy
        print(name, design.recovery, *design.notes, flush=True)
    return found


def main(path: str = "naturalness.png") -> None:
    bank, others = np.split(v4_layers.photos(SIDE)[:], 2)
    judge = cv.models.encoder("hf:facebook/dinov2-small", pool="first", size=112)

    def embedded(images: np.ndarray) -> np.ndarray:
        own = cv.features(judge, images)
        return own / np.linalg.norm(own, axis=1, keepdims=True)

    natural, figure = embedded(others), Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    for name, (images, error) in sets_and_errors(bank).items():
        each = np.sort(embedded(images) @ natural.T, axis=1)[:, -5:].mean(axis=1)
        place = (each.mean(), 100 * (1 - error))
        spread = each.std(ddof=1) / len(each) ** 0.5
        print(f"| {name} | {each.mean():.3f} ± {spread:.3f} | {error:.1%} |")
        axes.errorbar(*place, xerr=spread, fmt="o", color="#5b3fa8")
        axes.annotate(name, place, (0, 7), textcoords="offset points", ha="center")
        strip = OffsetImage(np.hstack(images[:2]), zoom=0.6)
        axes.add_artist(
            AnnotationBbox(strip, place, (0, -28), boxcoords="offset points", frameon=False)
        )
    axes.set(
        xlabel="naturalness (cosine with the nearest photos, ± SE)", ylabel="model recovery (%)"
    )
    axes.margins(0.18)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
