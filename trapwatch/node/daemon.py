"""Assembles a node from its config, and runs it until it is told to stop."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from trapwatch.config import SIMULATED, Config
from trapwatch.delivery.couriers import Courier, InfluxCourier
from trapwatch.delivery.mqtt import MqttCourier
from trapwatch.devices.simulator.instrument import SimulatedCamera, SimulatedTrap
from trapwatch.devices.simulator.season import Season
from trapwatch.errors import InputError
from trapwatch.node.alerting import Alerting, watchers_of
from trapwatch.node.clock import Clock
from trapwatch.node.folder_intake import FolderIntake
from trapwatch.node.intake import Intake
from trapwatch.node.monitor import Monitor
from trapwatch.node.post import Post
from trapwatch.node.recorder import Recorder
from trapwatch.node.station import StationListener
from trapwatch.node.trap_intake import TrapIntake
from trapwatch.store.database import Database, open_for_daemon
from trapwatch.store.history import History
from trapwatch.store.outbox import Outbox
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


def _intake(
    config: Config, detector: Detector, database: Database, clock: Clock, stop: threading.Event
) -> Intake:
    if config.camera.source != SIMULATED:
        return FolderIntake(config, detector, History(database), stop)
    season = Season(database.recall_time("began", clock.now()), config.camera.seed)
    trap = SimulatedTrap(season, config.trap.flow_l_per_min, config.trap.deposit_mm2)
    camera = SimulatedCamera(trap, config.camera.um_per_px, config.camera.seed)
    return TrapIntake(config, detector, History(database), stop, trap, camera)


def _keep_real_and_simulated_apart(database: Database, config: Config) -> None:
    kind = "simulated" if config.camera.source == SIMULATED else "real"
    if (stored := database.recall("samples_are") or kind) != kind:
        raise InputError(
            f"node.state_dir: {config.node.state_dir} holds {stored} samples, which would "
            f"mislead the rules about {kind} ones; choose another folder"
        )
    database.remember("samples_are", kind)


def run(
    config: Config,
    clock: Clock,
    stop: threading.Event,
    after_cycle: Callable[[History], None] = lambda _: None,
) -> None:
    source = config.camera.source
    if source != SIMULATED and not Path(source).is_dir():
        shown = "a stream URL" if "://" in source else source
        raise InputError(f'camera.source: {shown} is not a folder; give one, or "simulated"')
    detector = Detector(
        config.detector.model,
        unvalidated=config.detector.unvalidated or source == SIMULATED,
        device=config.detector.device,
    )
    watchers = watchers_of(config, detector)
    with open_for_daemon(config.node.state_dir) as database:
        _keep_real_and_simulated_apart(database, config)
        history = History(database)
        station = StationListener(config.weather, history, clock) if config.weather else None
        post = Post(_couriers(config, database, station))
        alerting = Alerting(config, watchers, database, post)
        recorder = Recorder(config, detector.hash, database, alerting, post)
        monitor = Monitor(config, detector.hash, database, alerting, post)
        intake = _intake(config, detector, database, clock, stop)
        log.info("Node %s is sampling %s with model %s", config.node.id, source, detector.hash)
        if detector.withheld:
            log.warning(
                "Not reporting %s: the model has no evidence from real ones. Label some and run "
                "`trapwatch train --from default`, or set detector.unvalidated = true.",
                ", ".join(detector.withheld),
            )
        alerting.start(clock.now())
        with post.running():
            while not stop.is_set():
                now = clock.now()
                recorded_until = recorder.recorded_until(now)
                for finding in intake.collect(now):
                    recorder.record(finding, clock.now())
                if stop.is_set():
                    break
                recorder.record_gaps(intake.done_until(now), now)
                if station and station.has_news():
                    alerting.judge_spores(clock.now())
                gpu = {"gpu": detector.gpu_fault} if detector.gpu_fault else {}
                monitor.check(intake.faults | gpu, recorded_until, clock.now())
                after_cycle(history)
                clock.sleep_until(intake.next_look(now), stop)
    log.info("Stopped")
