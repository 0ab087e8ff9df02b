"""The `paper` dataset in full, checked, and two workers against one. Prints Markdown."""

import argparse
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from common import hardware

from evreef.dataset.build import build_dataset
from evreef.dataset.estimate import estimate, readable_size, readable_time
from evreef.dataset.manifest import read_manifest
from evreef.dataset.plan import plan_dataset
from evreef.dataset.recipe import read_recipe
from evreef_data.check import check

HOURS = 1000


def built(recipe, folder, **options):
    report = build_dataset(recipe, folder, progress=True, **options)
    if report.failed or report.kept:
        sys.exit(f"{folder}: failed {report.failed}; already there {report.kept}")
    return report, read_manifest(folder).sequences


def paper(folder, duration_s):
    recipe = read_recipe("paper", duration_s=duration_s)
    report, listed = built(recipe, folder, threads=1)
    print("| Sequence | Split | Events | Mean flow | Valid | Size | Core time | `check` |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    passed = True
    for each in listed:
        found, verdict = each.statistics, check(folder / each.path)
        passed &= verdict["ok"]
        print(
            f"| {each.name} | {each.split} | {found.events / 1e6:.0f} M "
            f"| {found.mean_flow_px:.1f} px | {found.valid_share:.0%} "
            f"| {readable_size(each.bytes)} | {report.made[each.name]:.0f} s "
            f"| {'; '.join(problem['message'] for problem in verdict['problems']) or 'ok'} |"
        )
    data_s, size = sum(e.statistics.duration_s for e in listed), sum(e.bytes for e in listed)
    core_s, scale = sum(report.made.values()), HOURS * 3600 / data_s
    guesses = [estimate(each.settings) for each in plan_dataset(recipe).sequences]
    print(
        f"\nIn all {data_s:g} s of data, {sum(e.statistics.events for e in listed):,} events and "
        f"{readable_size(size)}, made in {readable_time(report.wall_s)}. `--dry-run` estimates "
        f"{sum(g.core_s for g in guesses):.0f} core-seconds for the {core_s:.0f} used, and "
        f"{readable_size(sum(g.bytes for g in guesses))}.\n\n"
        f"A sequence costs {core_s / len(listed):.0f} core-seconds on average, so {HOURS:,} hours "
        f"would take {core_s * scale / 3600:,.0f} core-hours and {readable_size(size * scale)}: "
        f"{readable_time(core_s * scale / 2)} on two cores, or "
        f"{readable_time(core_s * scale / 256)} on 256 if the disks keep up.\n"
    )
    return passed


def scaling(folder, count, duration_s):
    recipe = read_recipe("random", count=count, duration_s=duration_s)
    (one, first), (two, second) = (
        built(recipe, folder / str(workers), workers=workers, threads=1) for workers in (1, 2)
    )
    same = [each.checksum for each in first] == [each.checksum for each in second]
    print(
        f"{count} `random` sequences of {duration_s:g} s take one one-thread worker "
        f"{one.wall_s:.1f} s and two {two.wall_s:.1f} s: {one.wall_s / two.wall_s:.2f} times as "
        f"fast, with {'the same' if same else 'DIFFERENT'} checksums."
    )
    return same


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, help="shorten every sequence, for a quick look")
    parser.add_argument("--count", type=int, default=24, help="sequences for the scaling run")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep `paper`")
    options = parser.parse_args()
    print(f"{hardware()}\n")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        every_effect = dict.fromkeys(("fish", "caustics", "snow", "lamps"), True)
        warm_up = read_recipe("random", count=1, duration_s=0.1, **every_effect)
        built(warm_up, scratch / "compiled")
        passed = paper(options.keep or scratch / "paper", options.duration)
        passed &= scaling(scratch, options.count, options.duration or 4.0)
    started = perf_counter()
    plan_dataset(read_recipe("random", count=10_000))
    print(f"Planning 10,000 takes {perf_counter() - started:.1f} s.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
