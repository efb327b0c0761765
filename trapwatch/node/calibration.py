"""Setting-up jobs that work the instrument: its scale, its focus, and its false positives."""

import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path

from trapwatch.aerobiology.samples import Scan
from trapwatch.config import Config
from trapwatch.devices.camera import CameraFault
from trapwatch.devices.grbl import ControllerFault
from trapwatch.errors import InputError
from trapwatch.image_files import images_under
from trapwatch.node.clock import WallClock
from trapwatch.node.counting import open_detector, remember_blank
from trapwatch.node.rig import Rig, build_rig, simulator
from trapwatch.store.database import Database
from trapwatch.store.latest_frame import LatestFrame
from trapwatch.vision.fields import FieldCounter
from trapwatch.vision.images import Frame, read_frame
from trapwatch.vision.quality import Look, inspect
from trapwatch.vision.scale import from_move

_MIN_BLANK_MM2 = 1.0


@contextlib.contextmanager
def opened_rig(config: Config, database: Database) -> Iterator[Rig]:
    """The caller holds the instrument's lock."""
    if config.camera.kind == "folder":
        raise InputError("camera.source is a folder, and this needs a live camera")
    with simulator(config, database, WallClock()) as simulated:
        rig = build_rig(config, database, simulated)
        try:
            rig.trap.open()
            yield rig
        except (CameraFault, ControllerFault) as fault:
            raise InputError(str(fault)) from fault
        finally:
            rig.camera.close()
            rig.trap.close()


def scale_by_moving(config: Config, rig: Rig, move_um: float) -> float:
    if not (config.trap.x or config.trap.y):
        raise InputError("this needs [trap.x] or [trap.y]; or give two photos")
    with rig.lit():
        rig.autofocus()
        frames = []
        # Both photos come after a move the same way, so that backlash cancels.
        for share in (-1, -0.5, 0.5):
            mm = share * move_um / 1000
            rig.move_from_centre(mm, 0 if config.trap.x else mm)
            frames.append(rig.camera.grab())
    return from_move(frames[1], frames[2], move_um)


def live_view(config: Config, rig: Rig) -> Generator[tuple[Frame, Look], None, None]:
    """The node's page shows it too."""
    latest = LatestFrame(config.node.state_dir, config.camera.um_per_px, focusing=True)
    with rig.lit():
        rig.autofocus()
        while True:
            frame = rig.camera.grab()
            look = inspect(frame, config.camera.um_per_px)
            latest.show(frame, look.focus, look.fault)
            yield frame, look


def measure_blank(
    config: Config, database: Database, folder: Path | None
) -> tuple[Scan, dict[str, float]]:
    """Count tape that saw no air, and store its finds as this site's false positives per mm²."""
    detector = open_detector(config)
    counter = FieldCounter(detector, config.camera.um_per_px)
    if folder:
        fields = detector.each(
            lambda p: counter.read(read_frame(p), keep=False), images_under(folder)
        )
        scan = counter.add_up(fields).scan
    else:
        with opened_rig(config, database) as rig:
            taken = (counter.read(f, keep=False, look=look) for f, look in rig.photograph(0.5))
            scan = counter.add_up(taken).scan
    if scan.imaged_mm2 < _MIN_BLANK_MM2:
        raise InputError(
            f"only {scan.imaged_mm2:.2f} mm² of blank tape was usable ({scan.rejected.total()} "
            f"fields were rejected); give at least {_MIN_BLANK_MM2:g} mm²"
        )
    # Half a spore is added, because finding none in a small area does not prove a rate of zero.
    rates = {name: (tally.count + 0.5) / scan.imaged_mm2 for name, tally in scan.tallies.items()}
    remember_blank(database, detector, rates)
    return scan, rates
