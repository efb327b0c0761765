"""A trap that deposits the simulated air on tape, and a camera that looks at that tape."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from trapwatch.devices.simulator import drawing
from trapwatch.devices.simulator.season import Season
from trapwatch.devices.simulator.sprites import rotation

_SHAPES = 40
_DUST_PER_MM2, _HYPHAE_PER_MM2 = 50, 1.5
_LONGEST_REACH_UM = 100


@dataclass(frozen=True)
class Spot:
    """A square deposit: for each object its kind, and a row of x and y in µm, angle and shape."""

    kinds: list[str]
    places: NDArray[np.float64]

    @property
    def true_counts(self) -> Counter[str]:
        return Counter(kind for kind in self.kinds if kind in drawing.SPORES)


class SimulatedTrap:
    """Fresh-spot mode: expose clean tape, bring the spot under the lens, and move about on it."""

    def __init__(self, season: Season, flow_l_per_min: float, deposit_mm2: float) -> None:
        self._season, self._flow_l_per_min, self._deposit_mm2 = season, flow_l_per_min, deposit_mm2
        self._pumping_since: datetime | None = None
        self.spot = Spot([], np.empty((0, 4)))
        self.position_um = (0.0, 0.0)

    def start_exposure(self, now: datetime) -> None:
        self._pumping_since = now

    def end_exposure(self, now: datetime) -> float:
        """Returns the seconds for which the pump ran."""
        since, self._pumping_since = self._pumping_since or now, None
        pump_s = max((now - since).total_seconds(), 0)
        air_m3 = self._flow_l_per_min * pump_s / 60_000
        rng = np.random.default_rng([self._season.seed, int(since.timestamp())])
        expected = {"dust": _DUST_PER_MM2, "hypha": _HYPHAE_PER_MM2}
        expected = {kind: per_mm2 * self._deposit_mm2 for kind, per_mm2 in expected.items()}
        levels = [self._season.per_m3(since + (now - since) * (i + 0.5) / 24) for i in range(24)]
        expected |= {name: air_m3 * fmean(at[name] for at in levels) for name in levels[0]}
        kinds = [kind for kind, mean in expected.items() for _ in range(rng.poisson(mean))]
        side_um = 1000 * math.sqrt(self._deposit_mm2)
        places = rng.uniform(0, (side_um, side_um, 2 * math.pi, _SHAPES), (len(kinds), 4))
        self.spot = Spot(kinds, places)
        return pump_s

    def move_to(self, x_um: float, y_um: float) -> None:
        """Put this point of the deposit at the top left of the camera's field."""
        self.position_um = (x_um, y_um)


class SimulatedCamera:
    width, height = 1000, 600

    def __init__(self, trap: SimulatedTrap, um_per_px: float, seed: int) -> None:
        self._trap, self._um_per_px = trap, um_per_px
        self._rng = np.random.default_rng(seed)
        drawers = {**drawing.SPORES, "dust": drawing.dust, "hypha": drawing.hypha}
        self._sprites = {
            kind: [draw(self._rng) for _ in range(_SHAPES)] for kind, draw in drawers.items()
        }

    def grab(self) -> NDArray[np.uint8]:
        frame = drawing.empty_field(self._rng, self.width, self.height)
        spot, reach = self._trap.spot, _LONGEST_REACH_UM / self._um_per_px
        centres = (spot.places[:, :2] - self._trap.position_um) / self._um_per_px
        near = (centres > -reach) & (centres < (self.width + reach, self.height + reach))
        for row in np.flatnonzero(near.all(axis=1)):
            _, _, angle, shape = spot.places[row]
            sprite = self._sprites[spot.kinds[row]][int(shape)]
            sprite.stamp(frame, centres[row], rotation(angle), self._um_per_px)
        return frame
