"""The typed settings. docs/configuration.md describes each key."""

from trapwatch.config.instrument import Axis, Camera, Trap
from trapwatch.config.reading import load, parse
from trapwatch.config.services import InfluxDb, Mqtt, Weather, Web
from trapwatch.config.values import NODE_ID, PIPELINE, SIMULATED
from trapwatch.config.whole import Alerts, BridgeConfig, Config, Servers

__all__ = [
    "NODE_ID",
    "PIPELINE",
    "SIMULATED",
    "Alerts",
    "Axis",
    "BridgeConfig",
    "Camera",
    "Config",
    "InfluxDb",
    "Mqtt",
    "Servers",
    "Trap",
    "Weather",
    "Web",
    "load",
    "parse",
]
