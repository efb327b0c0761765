"""The real daemon and the real model, on the simulated trap and a fast clock."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from trapwatch.aerobiology.samples import utc
from trapwatch.config import SIMULATED, Config
from trapwatch.errors import InputError
from trapwatch.node import daemon
from trapwatch.node.clock import FastClock
from trapwatch.store.database import FILE
from trapwatch.store.history import History


def run_demo(
    days: int,
    seed: int,
    state_dir: Path,
    stop: threading.Event,
    after_cycle: Callable[[History], None],
) -> None:
    """The season ends at the last midnight, UTC."""
    if (state_dir / FILE).exists():
        raise InputError(f"--state-dir: {state_dir} already holds samples; choose another folder")
    config = Config.model_validate(
        {
            "node": {"id": "demo", "state_dir": state_dir, "timezone": "UTC"},
            "trap": {"flow_l_per_min": 10, "deposit_mm2": 28, "fields": 8},
            "evidence": {"max_mb": 50, "frames": 1},
            "camera": {"source": SIMULATED, "um_per_px": 0.7, "seed": seed},
        }
    )
    end = utc(time.time() // 86400 * 86400)
    daemon.run(config, FastClock(end - timedelta(days), end), stop, after_cycle)
