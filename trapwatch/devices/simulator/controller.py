"""A GRBL 1.1 or grblHAL controller on a pseudo-terminal, with the real ones' quirks."""

import os
import re
import select
import threading
import tty
from collections.abc import Callable


class SimulatedController:
    """`on_change` is called just before the pump or any axis changes."""

    def __init__(
        self,
        on_change: Callable[[], None] = lambda: None,
        *,
        hal: bool = False,
        homing: bool = False,
    ) -> None:
        self._on_change, self._hal, self.homing = on_change, hal, homing
        self.true_mm = dict.fromkeys("XYZA", 0.0)
        self.pump_on = self.light_on = self.homing_fails = False
        self.soft_limit_mm = 1000.0
        self.heard: list[str] = []
        self._queued: list[dict[str, float]] = []
        self._origin_mm = dict(self.true_mm)
        self._alarm = self._deaf = self._homed = self._relative = False
        self._stuck_error: int | None = None
        self._feed: float | None = None
        self._lock = threading.RLock()
        self._line = b""
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)
        self._unplugged = os.pipe()
        self._booted = False
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """As if the cable were pulled: the pump stays as it is."""
        if self._thread.is_alive():
            os.write(self._unplugged[1], b"x")
            self._thread.join()
            for descriptor in (self._master, self._slave, *self._unplugged):
                os.close(descriptor)

    def _say(self, *lines: str) -> None:
        os.write(self._master, "".join(f"{line}\r\n" for line in lines).encode())

    def reset(self) -> None:
        """Outputs go off, queued moves are lost, and the position counts from here."""
        with self._lock:
            self._on_change()
            self.pump_on = self.light_on = self._deaf = self._homed = self._relative = False
            self._queued, self._line, self._feed, self._stuck_error = [], b"", None, None
            self._origin_mm, self._alarm = dict(self.true_mm), self._alarm or self.homing
            if not self._booted:
                self._say("error:7")
            self._booted = True
            self._say("", f"{'GrblHAL 1.1f' if self._hal else 'Grbl 1.1h'} ['$' for help]")
            if self._alarm:
                self._say("[MSG:'$H'|'$X' to unlock]")

    def alarm(self, number: int) -> None:
        """The pump runs on."""
        with self._lock:
            self._alarm, self._queued = True, []
            self._deaf = number <= 2 and not self._hal
            self._say(f"ALARM:{number}")

    def _listen(self) -> None:
        while (
            self._unplugged[0] not in select.select([self._master, self._unplugged[0]], [], [])[0]
        ):
            for byte in os.read(self._master, 4096):
                with self._lock:
                    self._hear(bytes([byte]))

    def _hear(self, byte: bytes) -> None:
        if byte == b"\x18":
            self.reset()
        elif self._deaf:
            pass
        elif byte == b"?":
            self._status("Alarm" if self._alarm else "Run" if self._queued else "Idle")
        elif byte == b"\n" or (byte == b"\r" and not self._hal):
            line, self._line = self._line.decode("ascii", "replace").strip().upper(), b""
            self.heard.append(line)
            del self.heard[:-1000]
            self._run(line)
        else:
            self._line += byte

    def _status(self, state: str) -> None:
        position = ",".join(f"{self.true_mm[a] - self._origin_mm[a]:.3f}" for a in "XYZ")
        self._say(f"<{state}|MPos:{position}|FS:0,0>")

    def _run(self, line: str) -> None:
        if line == "$H":
            self._home()
            return
        if not line or line.startswith("$"):
            self._alarm, error = self._alarm and line != "$X", None
        else:
            error = self._stuck_error or (9 if self._alarm else self._gcode(line))
        self._stuck_error = error if self._hal else None
        if not self._deaf:
            self._say(f"error:{error}" if error else "ok")

    def _home(self) -> None:
        if not self.homing:
            self._say("error:5")
            return
        if self._hal:
            self._status("Home")
        if self.homing_fails:
            self._say("ALARM:9", "ok")
            self.reset()
            return
        self._on_change()
        self.true_mm |= dict.fromkeys("XYZ", 0.0)
        self._origin_mm, self._alarm, self._homed = dict(self.true_mm), False, True
        self._say("ok")

    def _gcode(self, line: str) -> int | None:
        words = re.findall(r"([A-Z])(-?[\d.]+)", line)
        codes = {f"{letter}{float(number):g}" for letter, number in words if letter in "GM"}
        values = {letter: float(number) for letter, number in words}
        if not codes or codes - {"G1", "G4", "G21", "G90", "G91", "M3", "M5", "M8", "M9"}:
            return 20
        self._relative = "G91" in codes or (self._relative and "G90" not in codes)
        self._feed = values.get("F", self._feed)
        if "G1" in codes:
            return self._queue({axis: values[axis] for axis in self.true_mm if axis in values})
        # A dwell or a switch waits for the moves before it.
        self._on_change()
        for move in self._queued:
            self.true_mm |= move
        self._queued = []
        self.pump_on = "M8" in codes or (self.pump_on and "M9" not in codes)
        self.light_on = "M3" in codes or (self.light_on and "M5" not in codes)
        return None

    def _queue(self, words_mm: dict[str, float]) -> int | None:
        if not self._feed:
            return 22
        planned = self.true_mm | {axis: mm for move in self._queued for axis, mm in move.items()}
        base = planned if self._relative else self._origin_mm
        target = {axis: base[axis] + mm for axis, mm in words_mm.items()}
        enforced = self.homing and (self._homed or not self._hal)
        if enforced and any(abs(target.get(axis, 0)) > self.soft_limit_mm for axis in "XYZ"):
            self.alarm(2)
        else:
            self._queued.append(target)
        return None
