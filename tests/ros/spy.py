"""spy.py FOLDER EXECUTABLE ARG...: run the simulator, saving what it makes before it is sent."""

import runpy
import sys

import numpy as np

from evreef_sim.simulator import Simulator


def main():
    folder, sys.argv, record = sys.argv[1], sys.argv[2:], Simulator.record

    def spied(simulator, stretches):
        for one in record(simulator, stretches):
            np.savez(
                f"{folder}/{one.start.t_us}.npz",
                events=one.events.to_records(),
                flow=one.flow,
                valid=one.valid,
                pose=one.stretch.camera.matrices([one.start.t_us / 1e6])[0],
                **{
                    name: getattr(one.start, name)
                    for name in ("gray", "colour", "depth", "instances")
                },
            )
            yield one

    Simulator.record = spied
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
