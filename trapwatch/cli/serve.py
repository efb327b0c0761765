"""`trapwatch run`, `bridge` and `demo`: the commands that keep running."""

import logging
import signal
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trapwatch.cli.options import ConfigFile

if TYPE_CHECKING:
    from trapwatch.store.history import History


def _stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Set from another thread: the handler may interrupt a wait that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("trapwatch").setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def run(config: ConfigFile) -> None:
    """Run a node until SIGTERM or Ctrl-C.

    \b
    Example:
      trapwatch run --config config/node.toml
    """
    stop = _stop_on_signal()
    from trapwatch.config import Config, load

    settings = load(config, Config)
    from trapwatch.node import daemon
    from trapwatch.node.clock import WallClock

    _log_to_stderr()
    daemon.run(settings, WallClock(), stop)


def bridge(config: ConfigFile) -> None:
    """Store every node's MQTT messages in InfluxDB. Needs only [mqtt] and [influxdb].

    \b
    Example:
      trapwatch bridge --config config/bridge.toml
    """
    stop = _stop_on_signal()
    from trapwatch.config import BridgeConfig, load
    from trapwatch.delivery.bridge import Bridge

    _log_to_stderr()
    Bridge(load(config, BridgeConfig), stop).run()


def demo(
    days: Annotated[int, typer.Option(min=1, max=3650, help="The length of the season.")] = 14,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another season.")] = 0,
    state_dir: Annotated[Path | None, typer.Option(help="Keep the database here.")] = None,
    _no_page: Annotated[
        bool, typer.Option("--no-page", help="Print to the terminal only, as it always does.")
    ] = False,
) -> None:
    """Run the real daemon and model on a simulated trap, a day every few seconds.

    \b
    Example:
      trapwatch demo --days 5
    """
    stop = _stop_on_signal()
    from trapwatch.node.demo import run_demo
    from trapwatch.reports.commentary import Commentary

    logging.getLogger("trapwatch").setLevel(logging.ERROR)
    print("A simulated trap, photographed every hour. Daily spores/m³, with 95% limits:\n")
    commentary = Commentary()

    def show(history: "History") -> None:
        for line in commentary.news(history):
            print(line, flush=True)

    with tempfile.TemporaryDirectory(prefix="trapwatch-") as scratch:
        run_demo(days, seed, state_dir or Path(scratch), stop, show)
    print("\nThese spores were drawn. For real ones: trapwatch count FOLDER --um-per-px 0.6")
