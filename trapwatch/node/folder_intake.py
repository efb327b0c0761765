"""Counts the photos that appear in a folder, each once."""

import hashlib
import itertools
import logging
import threading
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from trapwatch.aerobiology.samples import Scan, Slot
from trapwatch.config import Config
from trapwatch.devices.folder import SETTLE_S, FolderCamera, Photo
from trapwatch.errors import InputError
from trapwatch.node.clock import Slots
from trapwatch.node.intake import Finding, scan_field
from trapwatch.store.history import History
from trapwatch.vision.detector import Detector
from trapwatch.vision.images import decode_frame, read_file

log = logging.getLogger(__name__)

# A file that is still cut off after this long is taken to be damaged, not half-written.
PATIENCE_S = 15.0
_LOOK_EVERY_S = 5.0
# A large folder is listed less often, so that listing takes no more than this share of the time.
_LISTING_SHARE = 0.002


class FolderIntake:
    """A photo belongs to the slot that had just ended when it was taken."""

    def __init__(
        self, config: Config, detector: Detector, history: History, stop: threading.Event
    ) -> None:
        self._config, self._detector, self._history, self._stop = config, detector, history, stop
        self._camera = FolderCamera(Path(config.camera.source), config.node.zone)
        self._slots = Slots(config.schedule.every)
        self._waiting: list[Slot] = []
        self._listing_s = 0.0
        # Photos that are left uncounted until a restart, and why.
        self._passed_over: dict[bytes, str] = {}
        self.faults: dict[str, str] = {}

    def collect(self, now: datetime) -> Iterator[Finding]:
        began = time.thread_time()
        photos = self._camera.new_photos(self._history.has_seen)
        self._listing_s = time.thread_time() - began
        self._passed_over = {
            p.key: self._passed_over[p.key] for p in photos if p.key in self._passed_over
        }
        due = [
            p
            for p in photos
            if p.time < now + timedelta(seconds=1) and p.key not in self._passed_over
        ]
        self._waiting, ready = [], []
        for slot, group in itertools.groupby(due, lambda p: self._slots.just_ended(p.time)):
            batch = list(group)
            # While a scanner is still writing a slot's fields, one sample beats many revisions.
            if all(photo.settled for photo in batch):
                ready.append((slot, batch))
            else:
                self._waiting.append(slot)
        for place, (slot, batch) in enumerate(ready, 1):
            finding = self._count(slot, batch, more_follow=place < len(ready))
            if self._stop.is_set():
                return
            yield finding
        self._note_faults(photos, now)

    def _note_faults(self, photos: list[Photo], now: datetime) -> None:
        fault = next(iter(self._passed_over.values()), None)
        if photos and photos[-1].time - now > timedelta(minutes=10):
            fault = (
                f"{photos[-1].path.name} is dated in the future, and waits until then. "
                "Check node.timezone and the scanner's clock."
            )
        if not self._camera.folder.is_dir():
            fault = f"the folder {self._camera.folder} is gone."
        self.faults = {"camera": fault} if fault else {}

    def _read(self, photo: Photo) -> tuple[bytes | None, Scan | InputError | None]:
        """The content's digest, and its scan unless that content was counted before."""
        digest = None
        try:
            data = read_file(photo.path)
            digest = hashlib.sha256(data).digest()[:16]
            if self._history.has_seen(digest):
                return digest, None
            frame = decode_frame(data, photo.path)
            return digest, scan_field(self._detector, frame, self._config.camera.um_per_px)
        except InputError as error:
            return digest, error

    def _count(self, slot: Slot, photos: list[Photo], *, more_follow: bool) -> Finding:
        scan, digests, reason = Scan(self._detector.hash), set(), None
        until_stopped = itertools.takewhile(lambda _: not self._stop.is_set(), photos)
        results = self._detector.each(self._read, until_stopped)
        for (digest, result), photo in zip(results, photos, strict=False):
            if isinstance(result, InputError):
                if photo.unchanged_s < PATIENCE_S:
                    self._waiting.append(slot)
                    continue
                log.warning("Not counted: %s", result)
                reason = "no photo could be read"
                if digest is None:
                    self._passed_over[photo.key] = f"{result}."
                    continue
                result = Scan(self._detector.hash, rejected=1)
            if result is not None and digest not in digests:
                scan += result
            digests |= {digest, photo.key}

        earlier = self._history.sample_at(slot.start)
        imaged_mm2 = scan.imaged_mm2 + (earlier.scan.imaged_mm2 if earlier else 0)
        if scan.usable and imaged_mm2 > (deposit_mm2 := self._config.trap.deposit_mm2):
            reason = (
                f"the photos of {slot.end:%Y-%m-%d %H:%M:%S} UTC cover {imaged_mm2:.1f} mm² of a "
                f"{deposit_mm2:g} mm² deposit. Check trap.deposit_mm2, camera.um_per_px and the "
                "photos' times, then restart to count them."
            )
            self._passed_over |= {photo.key: reason for photo in photos if photo.key in digests}
            scan, digests = Scan(self._detector.hash), set()
        return Finding(slot, scan, slot.seconds, reason, tuple(filter(None, digests)), more_follow)

    def done_until(self, now: datetime) -> datetime:
        return min([self._slots.just_ended(now).start, *(slot.start for slot in self._waiting)])

    def next_look(self, now: datetime) -> datetime:
        wait_s = max(_LOOK_EVERY_S, self._listing_s / _LISTING_SHARE)
        if self._waiting:
            wait_s = max(SETTLE_S, 10 * self._listing_s)
        return min(self._slots.holding(now).end, now + timedelta(seconds=wait_s))
