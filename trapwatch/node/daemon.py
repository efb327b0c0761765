"""Assembles a node from its config, and runs it until it is told to stop."""

import contextlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path

from trapwatch.config import Config
from trapwatch.delivery.couriers import Courier, InfluxCourier
from trapwatch.delivery.mqtt import MqttCourier
from trapwatch.devices.camera import shown
from trapwatch.devices.grbl import ControllerFault, Grbl
from trapwatch.devices.simulator.instrument import SimulatedTrap
from trapwatch.errors import InputError
from trapwatch.node.alerting import Alerting, watchers_of
from trapwatch.node.clock import Clock
from trapwatch.node.counting import field_counter, open_detector
from trapwatch.node.folder_intake import FolderIntake
from trapwatch.node.fresh_spot import FreshSpotIntake
from trapwatch.node.intake import Intake
from trapwatch.node.live_slide import LiveSlideIntake
from trapwatch.node.monitor import Monitor
from trapwatch.node.post import Post
from trapwatch.node.recorder import Recorder
from trapwatch.node.rig import build_rig, simulator
from trapwatch.node.sharing import INSTRUMENT, PAUSE, start_afresh
from trapwatch.node.station import StationListener
from trapwatch.store.database import Database, open_for_daemon
from trapwatch.store.history import History
from trapwatch.store.outbox import Outbox
from trapwatch.store.turns import Lock
from trapwatch.vision.detector import Detector

log = logging.getLogger(__name__)


def _couriers(config: Config, database: Database, station: StationListener | None) -> list[Courier]:
    couriers: list[Courier] = []
    if config.mqtt:
        listeners = {station.topic: station.hear} if station else {}
        couriers.append(
            MqttCourier(Outbox(database, "mqtt"), config.mqtt, config.node.id, listeners)
        )
    if config.influxdb:
        couriers.append(InfluxCourier(Outbox(database, "influxdb"), config.influxdb))
    if phones := config.notify.kinds_by_url():
        from trapwatch.delivery.phones import PhoneCourier  # Apprise is slow to import

        couriers += [PhoneCourier(database, url, kinds) for url, kinds in phones.items()]
    return couriers


def _keep_kinds_of_sample_apart(database: Database, config: Config) -> None:
    kind = "simulated" if config.camera.kind == "simulated" else "real"
    kind += " passive" * config.trap.passive
    stored = database.recall("samples_are")
    if stored not in (None, kind) and History(database).last_measured():
        raise InputError(
            f"node.state_dir: {config.node.state_dir} holds {stored} samples, which would "
            f"mislead the rules about {kind} ones; choose another folder"
        )
    database.remember("samples_are", kind)


class _Node:
    def __init__(
        self,
        config: Config,
        detector: Detector,
        database: Database,
        clock: Clock,
        stop: threading.Event,
    ) -> None:
        self._config, self._detector, self._db = config, detector, database
        self._clock, self._stop = clock, stop
        history = History(database)
        self._station = StationListener(config.weather, history, clock) if config.weather else None
        self.post = Post(_couriers(config, database, self._station))
        self.alerting = Alerting(config, watchers_of(config, detector), database, self.post)
        self._recorder = Recorder(config, detector.hash, database, self.alerting, self.post)
        self._monitor = Monitor(config, detector.hash, database, self.alerting, self.post)

    def intake(self, simulated: SimulatedTrap | None) -> Intake:
        config = self._config
        counter = field_counter(config, self._detector, self._db)
        if config.camera.kind == "folder":
            return FolderIntake(config, counter, self._db, self._stop)
        kind = LiveSlideIntake if config.trap.mode == "accumulating" else FreshSpotIntake
        rig = build_rig(config, self._db, simulated)
        return kind(config, rig, counter, self._db, self._clock, self._stop)

    def cycle(self, intake: Intake) -> None:
        now = self._clock.now()
        recorded_until = self._recorder.recorded_until(now)
        for finding in intake.collect(now):
            self._recorder.record(finding, self._clock.now())
        if self._stop.is_set():
            return
        self._recorder.record_gaps(intake.done_until(now), now)
        if self._station and self._station.has_news():
            with self._db.transaction():
                self.alerting.judge_spores(self._clock.now())
        gpu = {"gpu": self._detector.gpu_fault} if self._detector.gpu_fault else {}
        self._monitor.check(intake.faults | gpu, recorded_until, self._clock.now())


def run(
    config: Config,
    clock: Clock,
    stop: threading.Event,
    after_cycle: Callable[[History], None] = lambda _: None,
) -> None:
    source, state_dir = config.camera.source, config.node.state_dir
    if config.camera.kind == "folder" and not Path(source).is_dir():
        raise InputError(f"camera.source: {source} is not a folder")
    pause, instrument = Lock(state_dir, PAUSE), Lock(state_dir, INSTRUMENT)
    with open_for_daemon(state_dir) as database:
        if config.trap.port and config.camera.kind != "simulated" and instrument.take():
            # A crash may have left the pump on, and a bad model could still stop this start.
            with contextlib.suppress(ControllerFault):
                Grbl(config.trap.port, config.trap.baud).close()
            instrument.release()
        detector = open_detector(config)
        _keep_kinds_of_sample_apart(database, config)
        node = _Node(config, detector, database, clock, stop)
        log.info(
            "Node %s is sampling %s with model %s", config.node.id, shown(source), detector.hash
        )
        if detector.withheld:
            log.warning(
                "Not reporting %s: the model has no evidence from real ones. Label some and run "
                "`trapwatch train --from default`, or set detector.unvalidated = true.",
                ", ".join(detector.withheld),
            )
        node.alerting.start(clock.now())
        with node.post.running(), simulator(config, database, clock) as simulated:
            if simulated:  # its tape is new at each start
                start_afresh(database, tape=True)
            while not stop.is_set():
                if not (pause.is_free() and instrument.take()):
                    stop.wait(0.5)
                    continue
                with contextlib.ExitStack() as turn:
                    turn.callback(instrument.release)
                    intake = turn.enter_context(contextlib.closing(node.intake(simulated)))
                    due = began = clock.now()
                    while not stop.is_set() and pause.is_free():
                        if not began <= clock.now() < due:
                            began = clock.now()
                            node.cycle(intake)
                            after_cycle(History(database))
                            due = intake.next_look(began)
                        clock.sleep_until(due, stop)
                if not stop.is_set():
                    log.info("Paused while a command has the instrument")
    log.info("Stopped")
