"""`evreef scenegen`."""

import json
import math
from pathlib import Path

import click

from evreef.commands._options import PATH, scene_file_options


@click.command()
@click.argument("base", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, required=True, help="The .scn file to write.")
@click.option("--seafloor", type=PATH, metavar="MESH", help="Plant on this mesh's vertices.")
@click.option("--model", "models", type=PATH, metavar="MESH", multiple=True, help="Your corals.")
@click.option("--clusters", default=3, show_default=True, help="How many clusters.")
@click.option("--per-cluster", default=20, show_default=True, help="Corals in each cluster.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--scale",
    "scales",
    type=(float, float),
    default=(0.7, 1.3),
    show_default=True,
    metavar="LOW HIGH",
    help="The range of sizes of each --model.",
)
@click.option("--size", "size_m", type=float, help="Side of a grown seabed in m.  [default: 24]")
@click.option("--depth", "depth_m", type=float, help="Its mean depth in m.  [default: 6]")
@click.option("--relief", "relief_m", type=float, help="Its outcrops' height in m.  [default: 1]")
@scene_file_options
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
def command(
    base: Path | None,
    output: Path,
    seafloor: Path | None,
    models: tuple[Path, ...],
    seed: int,
    scales: tuple[float, float],
    data_dir: Path | None,
    packages: dict[str, str],
    params: dict[str, str],
    force: bool,
    as_json: bool,
    **settings: float | None,
) -> None:
    """Write a Stonefish scene with clusters of corals.

    They stand on --seafloor, else on the ground of the scene BASE, else on a grown seabed.
    """
    from evreef.share import share_dir
    from evreef_data.config import to_config
    from evreef_scenegen.generate import generate_scene
    from evreef_scenegen.reef import ReefConfig

    if not 0 < scales[0] <= scales[1] < math.inf:
        raise click.BadParameter("needs 0 < LOW <= HIGH", param_hint="'--scale'")
    given = {key: value for key, value in settings.items() if value is not None}
    draft, corals = generate_scene(
        share_dir(),
        to_config(given, ReefConfig, "options"),
        seed,
        base=base,
        seafloor=seafloor,
        models=models,
        scales=scales,
        data_dir=data_dir,
        packages=packages,
        params=params,
    )
    draft.save(output, force)
    report = {"scene": str(output), "seed": seed, "corals": len(corals)}
    click.echo(json.dumps(report) if as_json else f"{output}: {len(corals)} corals, seed {seed}")
