"""`trapwatch run`, `bridge` and `demo`: the commands that keep running."""

import contextlib
import gc
import logging
import os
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


class _JournalFormat(logging.Formatter):
    """The journal stamps the time itself, and reads a priority from the start of each line."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    stream = os.fstat(2)
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        logging.getLogger().handlers[0].setFormatter(_JournalFormat())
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
    from trapwatch.node.watchdog import Watchdog

    _log_to_stderr()
    settings, watchdog = load(config, BridgeConfig), Watchdog()
    # A batch is a hundred thousand small objects, and looking them over took a third of the time.
    gc.freeze()
    gc.set_threshold(500_000)
    watchdog.tell("READY=1")
    Bridge(settings, stop, watchdog.feed).run()


def demo(
    days: Annotated[int, typer.Option(min=1, max=3650, help="The length of the season.")] = 21,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another season.")] = 0,
    state_dir: Annotated[Path | None, typer.Option(help="Keep the database here.")] = None,
    page: Annotated[
        bool, typer.Option(help="Serve the node's page, and go on serving it until Ctrl-C.")
    ] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's; any free if 0.")] = 0,
    send_to: Annotated[
        Path | None, typer.Option(help="Also send to the [mqtt] and [influxdb] of this config.")
    ] = None,
) -> None:
    """Run the real daemon on a simulated trap. A day takes a few seconds.

    \b
    Examples:
      trapwatch demo
      trapwatch demo --days 5 --no-page
    """
    stop = _stop_on_signal()
    from trapwatch.config import Servers, load
    from trapwatch.node.demo import Demo
    from trapwatch.reports.commentary import Commentary
    from trapwatch.web.server import serving

    servers, commentary = load(send_to, Servers) if send_to else Servers(), Commentary()
    logging.getLogger("trapwatch").setLevel(logging.ERROR)
    for name in ("trapwatch.web", "trapwatch.delivery"):
        logging.getLogger(name).setLevel(logging.WARNING)

    def show(history: "History") -> None:
        for line in commentary.news(history):
            print(line, flush=True)

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trapwatch-")))
        season = Demo(days, seed, state_dir or scratch, port, servers)
        address = page and stack.enter_context(serving(season.config, season.now))
        if address:
            print(f"Watch the season fill in at {address}\n")
        print(
            "A simulated trap, photographed hourly. Daily spores/m³, with 95% limits:\n", flush=True
        )
        season.run(stop, show)
        print("\nThese spores were drawn. For real ones: trapwatch count FOLDER --um-per-px 0.6")
        if address and not stop.is_set():
            print(f"The page stays at {address} until Ctrl-C.", flush=True)
            stop.wait()
