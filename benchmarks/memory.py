"""Peak memory of whole designs in pixels, as the number of stimuli grows tenfold.

Each row is a new process with two ResNet-18 layers at 224 px and a few steps, since memory does not
depend on their number. Run: python benchmarks/memory.py
"""

import multiprocessing
import sys

from common import describe_machine, peak_memory, seconds

import controversy as cv


def measure(kind: str, count: int) -> tuple[float, float]:
    options = {"search": cv.Gradient(steps=2), "precision": 0.1, "retries": 0}
    if kind == "one geometry":
        models = cv.models.encoder("timm:resnet18.a1_in1k", ["layer1", "layer2"]).models
        ensemble, objective = cv.Ensemble(models, cv.Geometry(2.0)), cv.PairwiseError()
        options["size"] = count
    else:
        models = cv.models.encoder("timm:resnet18.a1_in1k", ["layer2.0", "layer2.1"]).models
        models = {
            name: cv.models.Model(m.apply, m.input, "logits", None, m.runs, m.head)
            for name, m in models.items()
        }
        ensemble = cv.Ensemble(models, cv.Categorical())
        objective = cv.ClassPair([(index % 100, 101 + index // 100) for index in range(count)])
    return seconds(lambda: cv.design(ensemble, cv.Pixels(), objective, **options)), peak_memory()


if __name__ == "__main__":
    describe_machine("torch")
    print("| design | stimuli | seconds | peak GB |\n|---|---|---|---|")
    for kind in sys.argv[1:] or ("class pairs", "one geometry"):
        for count in (16, 160):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                taken, peak = pool.apply(measure, (kind, count))
            print(f"| {kind} | {count} | {taken:.0f} | {peak / 1e9:.2f} |", flush=True)
