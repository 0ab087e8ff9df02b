"""The event pixel: it fires whenever log luminance has moved a threshold from its last level."""

from typing import NamedTuple

from evreef_sim.compute.maths import clamp, normal, scramble
from evreef_sim.compute.ops import (
    Array,
    Index,
    Int,
    Mask,
    Real,
    any_of,
    law,
    maximum,
    minimum,
    put,
    put2,
    slot_in,
    take,
    to_int,
    where,
)

MIN_THRESHOLD = 0.01


class Circuit(NamedTuple):
    """What all pixels share."""

    threshold_on: Real
    threshold_off: Real
    sigma_on: Real  # Of the threshold, which is drawn anew after each crossing.
    sigma_off: Real
    refractory_us: Real
    dark: Real  # Luminance added before the logarithm.
    seed: int


class State(NamedTuple):
    level: Real
    brightness: Real  # Log luminance at the last step.
    ready_us: Real  # When the refractory period ends.
    on: Real  # The thresholds in force.
    off: Real
    crossings: Real  # Counts the random draws.


STATE_PLANES = len(State._fields)


class Output(NamedTuple):
    events: Array  # Pairs of address | polarity and time, which read as one sortable int64.
    count: Array  # May pass the capacity; the caller then tries again with more.
    last_us: int


@law
def load_state(planes: Array, at: Index, size: int) -> State:
    return State(
        take(planes, at),
        take(planes, at + size),
        take(planes, at + 2 * size),
        take(planes, at + 3 * size),
        take(planes, at + 4 * size),
        take(planes, at + 5 * size),
    )


@law
def store_state(planes: Array, at: Index, size: int, state: State, elapsed_us: Real) -> None:
    put(planes, at, state.level)
    put(planes, at + size, state.brightness)
    put(planes, at + 2 * size, maximum(state.ready_us - elapsed_us, 0.0))
    put(planes, at + 3 * size, state.on)
    put(planes, at + 4 * size, state.off)
    put(planes, at + 5 * size, state.crossings)


@law
def _redrawn(circuit: Circuit, state: State, address: Int, which: Mask) -> State:
    hashed = scramble(scramble(address ^ circuit.seed) + to_int(state.crossings))
    on = maximum(circuit.threshold_on + circuit.sigma_on * normal(hashed), MIN_THRESHOLD)
    hashed = scramble(hashed + 1)
    off = maximum(circuit.threshold_off + circuit.sigma_off * normal(hashed), MIN_THRESHOLD)
    count = where(state.crossings < 1.6e7, state.crossings + 1.0, 0.0)  # Float32 counts no further.
    return State(
        state.level,
        state.brightness,
        state.ready_us,
        where(which, on, state.on),
        where(which, off, state.off),
        where(which, count, state.crossings),
    )


@law
def settled(circuit: Circuit, state: State, address: Int, brightness: Real) -> State:
    """At time 0. The level comes from a finer render, but must not fire without a change."""
    state = _redrawn(circuit, state, address, address >= 0)
    level = clamp(state.level, brightness - 0.5 * state.on, brightness + 0.5 * state.off)
    return State(level, brightness, state.ready_us, state.on, state.off, state.crossings)


@law
def emit(out: Output, fires: Mask, address: Int, rising: Mask, t_us: Real) -> None:
    if any_of(fires):
        slot = slot_in(len(out.events) >> 1, out.count, 0, fires)
        time = minimum(to_int(t_us), out.last_us)
        put2(out.events, 2 * slot, (address | where(rising, 1, 0), time))


@law
def stepped(
    circuit: Circuit,
    state: State,
    address: Int,
    brightness: Real,
    start_us: Real,
    end_us: Real,
    out: Output,
) -> State:
    """Fire for each threshold crossed, as brightness moves linearly from the last step's.

    A crossing within the refractory period moves the level but gives no event.
    """
    before = state.brightness
    while True:
        level, _, ready_us, on, off, crossings = state
        rising = brightness >= level + on
        crosses = (rising | (brightness <= level - off)) & (address >= 0)
        if not any_of(crosses):
            return State(level, brightness, ready_us, on, off, crossings)
        target = where(rising, level + on, level - off)
        share = clamp((target - before) / (brightness - before), 0.0, 1.0)
        t_us = start_us + (end_us - start_us) * share
        fires = crosses & (t_us >= ready_us)
        emit(out, fires, address, rising, t_us)
        ready_us = where(fires, t_us + circuit.refractory_us, ready_us)
        state = State(where(crosses, target, level), before, ready_us, on, off, crossings)
        if circuit.sigma_on > 0.0 or circuit.sigma_off > 0.0:
            state = _redrawn(circuit, state, address, crosses)
