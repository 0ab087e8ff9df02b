"""The sequences that the shipped network, and our run of the paper's recipe, were trained on.

python benchmarks/flow_data.py varied -o DIR    # For `evreef train best`.
python benchmarks/flow_data.py static -o DIR    # For `evreef train paper`.
"""

import logging
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from evreef.settings import read_settings
from evreef.simulate import simulate, usable_cores
from evreef_data.errors import InputError

SEEDS = {"static": range(100_000, 100_160), "varied": range(200_000, 200_720)}
VALIDATE_EVERY = 24
DURATION_S = 2.5
WATERS = ["I", "IA", "IB", "II", "III", "1C", "3C", "5C", "7C"]


def drawn(seed, varied):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(share):
        return bool(rng.random() < share)

    down = sometimes(0.5)
    options = {
        "seed": seed,
        "duration_s": DURATION_S,
        "scene": "rocky" if sometimes(0.2) else "reef",
        "camera": "down" if down else "front",
        "flight": {"image_widths_per_s": between(0.14, 0.36)},
    }
    if not varied:
        return options
    low_m, threshold = between(0.7, 2.2) if down else between(0.5, 1.3), between(0.16, 0.42)
    options["flight"] = {
        "image_widths_per_s": between(0.1, 0.55),
        "altitude_range_m": (low_m, 1.6 * low_m),
        "tilt_deg": rng.uniform(0, 20) if down else rng.uniform(5, 40),
    }
    options |= {
        "fov_deg": rng.uniform(50, 90),
        "sun": {"azimuth_deg": rng.uniform(0, 360), "elevation_deg": rng.uniform(30, 90)},
        "water": str(rng.choice(WATERS)) if sometimes(0.55) else None,
        "fish": sometimes(0.3),
        "caustics": sometimes(0.25),
        "snow": sometimes(0.25),
        "lamps": sometimes(0.08),
        "sensor": "davis346" if sometimes(0.4) else "ideal",
        "pixel": {"threshold_on": threshold, "threshold_off": threshold * between(0.85, 1.18)},
    }
    if options["sensor"] == "davis346" and sometimes(0.6):
        options["pixel"] |= {
            "mismatch": between(0.02, 0.06),
            "cutoff_hz": between(100, 1000),
            "refractory_ns": between(1e5, 3e6),
            "shot_hz": between(0.2, 4),
            "sigma_on": between(0.005, 0.04),
            "sigma_off": between(0.005, 0.04),
        }
    return options


def record(seed, output, varied):
    path = output / ("train" if seed % VALIDATE_EVERY else "val") / str(seed)
    try:
        if not path.exists():
            simulate(read_settings(**drawn(seed, varied)), path, threads=1)
    except InputError as error:
        logging.warning("Left out seed %d: %s", seed, error)


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(list(SEEDS)))
@click.option("-o", "--output", type=Path, required=True)
@click.option("--count", type=int, help="Only the first so many sequences.")
def main(kind, output, count):
    seeds = SEEDS[kind][:count]
    with ProcessPoolExecutor(usable_cores()) as pool:
        done = pool.map(partial(record, output=output, varied=kind == "varied"), seeds)
        list(tqdm(done, total=len(seeds), unit="sequence", disable=None))


if __name__ == "__main__":
    main()
