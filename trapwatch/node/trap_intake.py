"""The fresh-spot cycle: expose tape for a slot, then scan fields spread over the deposit."""

import math
import threading
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from trapwatch.aerobiology.samples import Scan, Slot
from trapwatch.config import Config
from trapwatch.devices.simulator.instrument import SimulatedCamera, SimulatedTrap
from trapwatch.errors import InputError
from trapwatch.node.clock import Slots
from trapwatch.node.intake import Finding, scan_field
from trapwatch.store.history import History
from trapwatch.vision.detector import Detector
from trapwatch.vision.images import Frame


def field_origins_um(
    deposit_mm2: float, width_um: float, height_um: float, wanted: int
) -> list[tuple[float, float]]:
    """Up to `wanted` fields that do not overlap, spread evenly over a square deposit."""
    side_um = 1000 * math.sqrt(deposit_mm2)
    columns, rows = int(side_um // width_um), int(side_um // height_um)
    left, top = (side_um - columns * width_um) / 2, (side_um - rows * height_um) / 2
    count = min(wanted, columns * rows)
    cells = ((np.arange(count) + 0.5) * columns * rows / max(count, 1)).astype(int).tolist()
    return [(left + c % columns * width_um, top + c // columns * height_um) for c in cells]


class TrapIntake:
    def __init__(
        self,
        config: Config,
        detector: Detector,
        history: History,
        stop: threading.Event,
        trap: SimulatedTrap,
        camera: SimulatedCamera,
    ) -> None:
        self._detector, self._history, self._stop = detector, history, stop
        self._trap, self._camera, self._um_per_px = trap, camera, config.camera.um_per_px
        self._slots = Slots(config.schedule.every)
        field_um = camera.width * self._um_per_px, camera.height * self._um_per_px
        self._origins = field_origins_um(config.trap.deposit_mm2, *field_um, config.trap.fields)
        if not self._origins:
            raise InputError("trap.deposit_mm2 is smaller than one field at this camera.um_per_px")
        self._exposing: Slot | None = None
        self.faults: dict[str, str] = {}

    def collect(self, now: datetime) -> Iterator[Finding]:
        exposed, slot = self._exposing, self._slots.holding(now)
        if exposed == slot:
            return
        # After a jump of the clock, the pump has run for no longer than it was meant to.
        pump_s = self._trap.end_exposure(min(now, exposed.end)) if exposed else 0
        self._trap.start_exposure(now)
        self._exposing = slot
        if exposed is None or pump_s <= 0:
            return
        earlier = self._history.sample_at(exposed.start)
        if earlier and earlier.air_m3:
            return  # the clock went back, and another deposit already has this slot
        fields = self._detector.each(
            lambda frame: scan_field(self._detector, frame, self._um_per_px), self._frames()
        )
        if (scan := sum(fields, Scan(self._detector.hash))).usable:
            yield Finding(exposed, scan, pump_s)

    def _frames(self) -> Iterator[Frame]:
        for origin in self._origins:
            if self._stop.is_set():
                return
            self._trap.move_to(*origin)
            yield self._camera.grab()

    def done_until(self, now: datetime) -> datetime:
        return self._slots.holding(now).start

    def next_look(self, now: datetime) -> datetime:
        return self._slots.holding(now).end
