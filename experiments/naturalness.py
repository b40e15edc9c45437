"""Power against naturalness: RSA designs for the same models and noise, in five spaces.

The models are stages 1 to 3 of ResNet-18 and ResNet-50 at 64 px, and a set has 8 images. 600 of the
V4 photos are the bank, and fix each model's scale. Every set is judged under the same jitter.
Naturalness is the log odds that CLIP, which no search sees, gives to a photograph over an abstract
pattern. Run: python experiments/naturalness.py [FIGURE.png]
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
    kinds = ["a photograph of a real scene or object", "an abstract computer-generated pattern"]
    judge = cv.zero_shot("open_clip:ViT-B-32-quickgelu/openai", kinds, ["{}."])
    figure = Figure((7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, (images, error) in sets_and_errors(v4_layers.photos(SIDE)[:600]).items():
        each = cv.features(judge, images) @ [1, -1]
        place, spread = (each.mean(), 100 * error), each.std(ddof=1) / len(each) ** 0.5
        print(f"| {name} | {each.mean():.1f} ± {spread:.1f} | {error:.1%} |")
        axes.errorbar(*place, xerr=spread, fmt="o", color="#5b3fa8")
        axes.annotate(name, place, (0, 5), textcoords="offset points", ha="center")
        if "photos" not in name:  # The photos are not ours to publish.
            strip = OffsetImage(np.hstack(images[:3]), zoom=0.38)
            axes.add_artist(
                AnnotationBbox(strip, place, (95, 0), boxcoords="offset points", frameon=False)
            )
    axes.set(
        xlabel="naturalness to CLIP (log odds, ± SE)", ylabel="recovery error (%)", yscale="log"
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.margins(0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
