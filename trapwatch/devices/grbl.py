"""Speaks to a GRBL 1.1 or grblHAL controller."""

import contextlib
import os
import re
import termios
import time
from collections.abc import Iterator

import serial

# Opening the port reboots Uno-class boards, which then take this long to answer.
BOOT_S = 2.5
ANSWER_S = 3.0
_HOMING_S = 180.0
_BANNER = re.compile(r"Grbl(HAL)? \d")
_ERRORS = {"error:5": "homing is disabled ($22)", "error:9": "it is in alarm"}


class ControllerFault(Exception):
    """Close the port, and open it again before anything else: that resets the controller."""


class ControllerReset(ControllerFault):
    """It restarted by itself: the pump has stopped, and a move under way is lost."""


class Grbl:
    """Opening it resets the controller, which is the one sure way to stop the pump."""

    def __init__(self, port: str, baud: int) -> None:
        self._name, self._unfinished = port, b""
        with self._talking():
            self._port = serial.Serial(port, baud, timeout=0.05, write_timeout=2, exclusive=True)
        try:
            self._reset()
        except ControllerFault:
            self._port.close()
            raise

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            cause = (
                os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            )
            raise ControllerFault(
                f"cannot use {self._name} ({cause}); check trap.port, its cable and permissions"
            ) from error

    def _write(self, data: bytes) -> None:
        with self._talking():
            self._port.write(data)

    def _lines(self, seconds: float) -> Iterator[str]:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with self._talking():
                self._unfinished += self._port.readline(1000)
            if self._unfinished.endswith(b"\n"):
                line, self._unfinished = self._unfinished, b""
                yield line.decode("ascii", "replace").strip()

    def _answers(self, seconds: float, awaited: str) -> Iterator[str]:
        for line in self._lines(seconds):
            if _BANNER.search(line):
                raise ControllerReset("the controller restarted")
            if line.startswith("ALARM"):
                raise ControllerFault(f"the controller reports {line}; check for a jam or a limit")
            yield line
        raise ControllerFault(f"the controller on {self._name} does not answer {awaited}")

    def _reset(self) -> None:
        # A board that is still booting misses the first reset, but then says hello by itself.
        self._write(b"\x18")
        if not any(_BANNER.search(line) for line in self._lines(BOOT_S + ANSWER_S)):
            raise ControllerFault(f"no GRBL controller answers on {self._name}; check trap.baud")
        while True:
            # One that was not booting may say it twice: for the port's opening, and for the reset.
            with contextlib.suppress(ControllerReset):
                self.command("$X")
                return

    def command(self, line: str, seconds: float | None = None) -> None:
        """Returns once the line is accepted, which for a move means queued, not done."""
        self._write(line.encode("ascii", "replace") + b"\n")  # Grbl answers `\r\n` twice
        for answer in self._answers(seconds or ANSWER_S, f"`{line}`"):
            if answer == "ok":
                return
            if answer.startswith("error"):
                meaning = f": {_ERRORS[answer]}" if answer in _ERRORS else ""
                raise ControllerFault(f"the controller refuses `{line}` with {answer}{meaning}")

    def move_by(self, distances_mm: dict[str, float], feed_mm_per_min: float) -> None:
        """Returns once the axes have arrived. Relative, so a reset does not shift the origin."""
        words = " ".join(f"{axis}{mm:.4f}" for axis, mm in distances_mm.items())
        self.command(f"G21 G91 G1 {words} F{feed_mm_per_min:g}")
        travel_s = 60 * sum(map(abs, distances_mm.values())) / feed_mm_per_min
        self.command("G4 P0.01", 3 * travel_s + 3 * ANSWER_S)

    def home(self) -> None:
        self.command("$H", _HOMING_S)

    def check(self) -> None:
        """Raises if the controller has restarted, gone into alarm or gone away."""
        self._write(b"?")
        for answer in self._answers(ANSWER_S, "`?`"):
            if answer.startswith("<"):
                if re.match("<(Alarm|Door|Sleep)", answer):
                    raise ControllerFault(f"the controller is halted: {answer}")
                return

    def close(self) -> bool:
        """Stop everything, even in alarm, when `M9` is refused. Returns whether it was heard."""
        heard = False
        with contextlib.suppress(ControllerFault):
            self._write(b"\x18")
            heard = any(_BANNER.search(line) for line in self._lines(ANSWER_S))
        with contextlib.suppress(OSError):
            self._port.close()
        return heard
