"""Created this directory's inputs and checkpoints, under release 0.1.0. They never change."""

import json
import random
from contextlib import suppress
from pathlib import Path

import w2v

EVENT_OPTIONS = {"format": "events", "group": "user", "item": "item", "weight": "weight", "holdout": 0.1}
RUNS = {
    "timed": ("events.csv", EVENT_OPTIONS | {"time": "time", "gap": "2d"}),
    "untimed": ("events.csv", EVENT_OPTIONS),
    "baskets": ("baskets.csv", {"format": "baskets"}),
}


def abort_training(progress):
    if progress.done >= 0.85 * progress.total:
        raise InterruptedError


rng = random.Random(0)
users = [f"é{'x' * (index % 20)}{index}" for index in range(40)]  # Lengths on both sides of each 8-byte block.
rows = [
    f"{rng.choice(users)},i{rng.randrange(20)},2024-01-{rng.randint(10, 19)},{rng.randint(1, 5)}" for _ in range(400)
]
Path("events.csv").write_text("\n".join(["user,item,time,weight", *rows, ""]), "utf-8")
baskets = [",".join(rng.sample(["butter", "butter ", "cream ", "jam", "tea"], 3)) for _ in range(60)]
Path("baskets.csv").write_text("\n".join([*baskets, ""]), "utf-8")
Path("runs.json").write_text(json.dumps(RUNS) + "\n", "utf-8")
for name, (corpus, options) in RUNS.items():
    with suppress(InterruptedError):
        w2v.train(corpus, f"{name}.w2v", dim=4, epochs=10, seed=1, threads=1, progress=abort_training, **options)
