"""The flags of the commands that start from one image."""

import argparse

from controversy.cli.flags import NETWORK, STUDY, Flags, index_or_text, side_list


def add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    parser.set_defaults(**{f"{STUDY}task": command})
    parser.add_argument(f"{STUDY}image", metavar="IMAGE", help="the reference image's file")
    if command == "mad":
        flag = Flags(parser, "competition")
        metrics = (
            "two or more of mse, ssim (1 - SSIM), features (of ResNet-18), NETWORK@LAYER and "
            "FILE.py:FUNCTION (default: mse ssim)"
        )
        flag("--metrics", "metrics", "M", metrics, nargs="+")
        levels = "the starting noise's SD in grey levels, or several (default 8)"
        flag("--noise", "levels", "SD", levels, type=float, nargs="+")
        flag.switch("--inequality", "inequality", "let the held metric move against the other")
        flag("--steps", "steps", "N", "steps of the search (default 100)", type=int)
    else:
        about = f"{NETWORK}, with @LAYER or @A,B to pick layers"
        parser.add_argument(f"{STUDY}models", nargs="+", metavar="MODEL", help=about)
        flag = Flags(parser, "distortions")
        kinds = "eigen, pairs or principal (default: by whether there are one, two or more models)"
        flag("--kinds", "kinds", "K", kinds, nargs="+")
        size = "the saved images' RMS change in grey levels (default 4)"
        flag("--amplitude", "amplitude", "A", size, type=float)
        floor = "the least squared sensitivity, as a share of the greatest (default 0.001)"
        flag("--floor", "floor", "F", floor, type=float)
    flag = Flags(parser, "image and networks")
    flag("--pixels", "pixels", "H[xW]", "scale and crop the image to this first", type=side_list)
    flag.switch("--grey", "grey", "make it grey first")
    pools = "over a layer's positions: none (the default), mean, or N for an N x N grid"
    flag("--pool", "encoder.pool", "P", pools, type=index_or_text)
    runs_at = "the size that networks run at (default: their own)"
    flag("--input-size", "encoder.size", "H[xW]", runs_at, type=side_list)
