"""Settings of the sensor, and the sets of them that `--sensor` names."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from evreef_data.config import Config, NonNegative

Threshold = Annotated[float, Meta(ge=0.01, le=10)]
Spread = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=0, le=10_000)]

SensorName = Literal["ideal", "davis346"]


class PixelConfig(Config, frozen=True, kw_only=True):
    threshold_on: Threshold = 0.28
    threshold_off: Threshold = 0.28
    sigma_on: Spread = 0.0  # From one crossing to the next.
    sigma_off: Spread = 0.0
    mismatch: Spread = 0.0  # From one pixel to the next.
    refractory_ns: NonNegative = 200.0
    cutoff_hz: NonNegative = 0.0  # At white, falling to 7% of this at black; 0 is no limit.
    leak_hz: Rate = 0.0  # ON events of the median pixel.
    leak_spread_decades: Spread = 0.1
    shot_hz: Rate = 0.0  # Of both polarities together at black, falling to a quarter at white.
    hot_share: Spread = 0.0
    hot_hz: Rate = 100.0  # ON events of the median hot pixel.
    exposure_ms: NonNegative = 0.0  # Of gray frames, centred on their times.
    read_noise: Spread = 0.0  # Of gray frames, as a share of white.
    photon_noise: Spread = 0.0  # Likewise at white; it goes with the root of the light.


SENSORS: dict[str, dict[str, Any]] = {
    "ideal": {},
    "davis346": {
        "mismatch": 0.03,
        "refractory_ns": 500_000.0,
        "cutoff_hz": 300.0,
        "leak_hz": 0.1,
        "shot_hz": 0.5,
        "hot_share": 2e-4,
        "exposure_ms": 8.0,
        "read_noise": 0.002,
        "photon_noise": 0.012,
    },
}
