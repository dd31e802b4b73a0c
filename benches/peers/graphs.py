#!/usr/bin/env python3
"""Writes the everyday cases as `.kf` files, and lists them and the models for the GPU audit.

    graphs.py FOLDER MODELS_FOLDER

FOLDER/graphs.json gives for each name the arguments that `kfuse explain` takes.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from everyday import GROUPS
from models import MODELS

import kfuse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path)
    args = parser.parse_args()
    jobs: dict[str, list[str]] = {}
    for folder in (args.folder, args.models):
        folder.mkdir(parents=True, exist_ok=True)
    for group, cases in GROUPS.items():
        for name, case in cases.items():
            path = args.folder / f"{group}.{name}.kf"
            function = kfuse.jit(lambda f, *arrays: f(*arrays), interpret=True)
            path.write_text(function.graph(partial(case.numpy, np), *case.arrays()))
            jobs[path.stem] = [str(path)]
    for name, load in MODELS.items():
        model, inputs = load(args.models), args.folder / f"{name}.npz"
        np.savez(inputs, allow_pickle=False, **model.feeds[0])
        jobs[f"models.{name}"] = [str(model.path), "--input", str(inputs)]
    (args.folder / "graphs.json").write_text(json.dumps(jobs, indent=1))


if __name__ == "__main__":
    main()
