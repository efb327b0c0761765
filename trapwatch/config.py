"""The typed settings. docs/configuration.md describes each key."""

from __future__ import annotations

import re
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import tomli
import tzlocal
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource

from trapwatch.aerobiology.episodes import Watcher
from trapwatch.aerobiology.rules import Rules
from trapwatch.aerobiology.species import DISEASES
from trapwatch.aerobiology.windows import Timetable, Window
from trapwatch.errors import InputError, explain

SIMULATED = "simulated"
PIPELINE = " ! "
NODE_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_MAX_BYTES = 1_000_000
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(text: object) -> timedelta:
    part = r"(\d{1,7}(?:\.\d+)?) *(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?) *"
    if isinstance(text, str) and re.fullmatch(f"(?:{part})+", spelt := text.strip().lower()):
        seconds = sum(float(n) * _UNIT_S[unit[0]] for n, unit in re.findall(part, spelt))
        if 1 <= seconds <= 7 * 86400 and abs(seconds - round(seconds)) < 1e-6:
            return timedelta(seconds=round(seconds))
    raise ValueError('give whole seconds from "1s" to "7d", such as "15m" or "1h"')


def _node_id(text: str) -> str:
    if not re.fullmatch(NODE_ID, text):
        raise ValueError("use up to 64 letters A–Z and digits, with `-`, `_` or `.` between them")
    return text


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context or Path()
    return folder / path.expanduser()


def _path_unless(keyword: str) -> AfterValidator:
    def resolve(text: str, info: ValidationInfo) -> str:
        return (
            text
            if text == keyword or "://" in text or PIPELINE in text
            else str(_beside_config(Path(text), info))
        )

    return AfterValidator(resolve)


def _url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        try:
            parts = urlsplit(url)
            if parts.scheme in schemes and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            pass
        raise ValueError(f"write it as {' or '.join(f'{s}://HOST:PORT' for s in schemes)}")

    return AfterValidator(check)


FilePath = Annotated[Path, AfterValidator(_beside_config)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Node(_Section):
    id: Annotated[str, AfterValidator(_node_id)]
    state_dir: FilePath = Path("/var/lib/trapwatch")
    timezone: ZoneInfo | None = None

    @property
    def zone(self) -> tzinfo:
        return self.timezone or tzlocal.get_localzone()


class Schedule(_Section):
    every: Annotated[timedelta, BeforeValidator(_duration)] = timedelta(hours=1)
    windows: tuple[Annotated[Window, BeforeValidator(Window.parse)], ...] = ()


AxisName = Literal["X", "Y", "Z", "A", "B", "C"]
Gcode = Annotated[str, Field(pattern=r"^[A-Za-z0-9. -]*$", max_length=70)]


class Axis(_Section):
    axis: AxisName
    min_mm: float
    max_mm: float
    centre_mm: float = 0
    feed_mm_per_min: float = Field(default=300, gt=0)

    @model_validator(mode="after")
    def _in_order(self) -> Axis:
        if not self.min_mm <= self.centre_mm <= self.max_mm:
            raise ValueError("centre_mm must lie between min_mm and max_mm")
        return self


class FocusAxis(Axis):
    step_mm: float = Field(default=0.005, ge=0.0002)


class Tape(_Section):
    axis: AxisName
    step_mm: float
    spots: int = Field(ge=1)
    camera_offset: int = Field(ge=0, le=40)
    feed_mm_per_min: float = Field(default=300, gt=0)


class Trap(_Section):
    mode: Literal["fresh-spot", "accumulating"] | None = None
    passive: bool = False
    flow_l_per_min: float | None = Field(default=None, gt=0)
    deposit_mm2: float | None = Field(default=None, gt=0)
    deposit_width_mm: float | None = Field(default=None, gt=0)
    fields: int = Field(default=20, ge=1, le=10_000)
    port: str | None = None
    baud: int = Field(default=115_200, gt=0, le=4_000_000)
    home: bool = False
    pump_on: Gcode = "M8"
    pump_off: Gcode = "M9"
    light_on: Gcode = "M3 S500"
    light_off: Gcode = "M5"
    tape: Tape | None = None
    x: Axis | None = None
    y: Axis | None = None
    focus: FocusAxis | None = None

    @property
    def stage(self) -> dict[str, Axis]:
        named = {"x": self.x, "y": self.y, "focus": self.focus}
        return {name: axis for name, axis in named.items() if axis}

    @property
    def switches_pump(self) -> bool:
        return bool(self.port and self.pump_on and not self.passive)

    def refuses_area(self, imaged_mm2: float) -> str | None:
        """What is wrong, if more has been imaged than there is."""
        if self.deposit_mm2 is None or imaged_mm2 <= self.deposit_mm2 * 1.001:
            return None
        return (
            f"cover {imaged_mm2:.1f} mm² of a {self.deposit_mm2:g} mm² deposit. "
            "Check trap.deposit_mm2, camera.um_per_px"
        )

    @model_validator(mode="before")
    @classmethod
    def _passive_has_no_pump(cls, given: Any) -> Any:
        passive = isinstance(given, dict) and given.get("passive") is True
        return given | {"pump_on": ""} if passive else given

    @model_validator(mode="after")
    def _is_one_instrument(self) -> Trap:
        if self.passive and self.flow_l_per_min:
            raise ValueError("a passive slide has no flow_l_per_min")
        for key in ("flow_l_per_min", "deposit_mm2"):
            if not (self.passive or getattr(self, key)):
                raise ValueError(f"{key} is required, unless passive = true")
        axes = [part.axis for part in (*self.stage.values(), self.tape) if part]
        if len(set(axes)) < len(axes):
            raise ValueError("tape, x, y and focus each need an axis of their own")
        if axes and not self.port:
            raise ValueError("tape, x, y and focus need the controller's port")
        if self.tape and (self.mode == "accumulating" or not self.tape.step_mm):
            raise ValueError('a tape needs a step_mm, and mode = "fresh-spot"')
        return self


class Camera(_Section):
    source: Annotated[str, Field(min_length=1), _path_unless(SIMULATED)]
    um_per_px: float = Field(ge=0.02, le=10)
    width: int | None = Field(default=None, ge=32, le=20_000)
    height: int | None = Field(default=None, ge=32, le=20_000)
    exposure: float | None = Field(default=None, gt=0)
    gain: float | None = Field(default=None, ge=0)
    white_balance_k: float | None = Field(default=None, gt=0)
    latency_s: float | None = Field(default=None, ge=0)
    timeout_s: float = Field(default=30, gt=0, le=600)
    seed: int = Field(default=0, ge=0)

    @property
    def kind(self) -> Literal["simulated", "stream", "device", "folder"]:
        if self.source == SIMULATED:
            return "simulated"
        if "://" in self.source or PIPELINE in self.source:
            return "stream"
        return "device" if re.match("/dev/(?!shm/)", self.source) else "folder"

    @model_validator(mode="after")
    def _only_a_device_has_controls(self) -> Camera:
        controls = self.exposure, self.gain, self.white_balance_k
        if self.kind != "device" and controls != (None, None, None):
            raise ValueError(
                "exposure, gain and white_balance_k can be set only on a /dev camera; "
                "fix them in the camera's own settings, or in the pipeline"
            )
        return self


class Evidence(_Section):
    max_mb: float = Field(default=2000, ge=0)
    frames: int = Field(default=100, ge=0)


class Detector(_Section):
    model: Annotated[str, _path_unless("default")] = "default"
    unvalidated: bool = False
    device: Literal["auto", "cpu", "cuda"] = "auto"


class Alerts(_Section):
    """The keys of `Rules`, for every species; `species` holds the exceptions and additions."""

    shared: Rules
    species: dict[str, Rules]

    def rules_for(self, species: str) -> Rules:
        return self.species.get(species, self.shared)

    @model_validator(mode="before")
    @classmethod
    def _spread_shared_keys(cls, given: Any) -> Any:
        own = given.get("species", {}) if isinstance(given, dict) else None
        if not isinstance(own, dict) or not all(isinstance(v, dict) for v in own.values()):
            raise ValueError("give each species a table, such as [alerts.species.alternaria]")
        shared = {key: value for key, value in given.items() if key != "species"}
        return {
            "shared": Rules.model_validate(shared),
            "species": {name: shared | own.get(name, {}) for name in [*DISEASES, *own]},
        }


class _Server(_Section):
    url: str
    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_login_out_of_url(cls, given: Any) -> Any:
        """So that the URL is safe to show."""
        url = given.get("url") if isinstance(given, dict) else None
        login = (
            re.fullmatch(r"(\w+://)([^:@]*)(?::(.*))?@(.*)", url) if isinstance(url, str) else None
        )
        if not login:
            return given
        scheme, username, password, rest = login.groups()
        found = {"username": unquote(username), "password": password and unquote(password)}
        return found | given | {"url": scheme + rest}


class Mqtt(_Server):
    url: Annotated[str, _url("mqtt", "mqtts")]
    bridge_id: Annotated[str, AfterValidator(_node_id)] = "main"

    @model_validator(mode="after")
    def _authority_needs_tls(self) -> Mqtt:
        if self.ca_file and urlsplit(self.url).scheme != "mqtts":
            raise ValueError("ca_file is set, but the url is not mqtts://")
        return self


class InfluxDb(_Server):
    url: Annotated[str, _url("http", "https")]
    database: str | None = None
    bucket: str | None = None
    org: str | None = None
    token: SecretStr | None = None

    @model_validator(mode="after")
    def _one_api(self) -> InfluxDb:
        if bool(self.database) == bool(self.bucket):
            raise ValueError(
                "give either database (InfluxDB 1), or bucket, org and token (2 and 3)"
            )
        return self


class Weather(_Section):
    """Where a station's JSON message keeps its readings. A key such as `a.b` reaches inside."""

    topic: str = Field(pattern=r"^(?:(?:[^+#/\x00]*|\+)/)*(?:[^+#/\x00]*|\+|#)$", min_length=1)
    temperature_key: str
    temperature_unit: Literal["C", "F"]
    humidity_key: str | None = None
    wetness_key: str | None = None
    wet_above: float = 0
    time_key: str | None = None

    @model_validator(mode="after")
    def _can_tell_wet(self) -> Weather:
        if not (self.humidity_key or self.wetness_key):
            raise ValueError("give humidity_key or wetness_key, or both")
        return self


class Notify(_Section):
    urls: list[SecretStr] = []
    instrument_urls: list[SecretStr] | None = None

    def kinds_by_url(self) -> dict[SecretStr, set[str]]:
        technicians = self.urls if self.instrument_urls is None else self.instrument_urls
        audiences = {"spore": self.urls, "instrument": technicians}
        return {
            url: {kind for kind, urls in audiences.items() if url in urls}
            for url in [*self.urls, *technicians]
        }


class BridgeConfig(_Section):
    """The bridge can share a node's file, so it passes over the node's sections."""

    mqtt: Mqtt
    influxdb: InfluxDb

    @model_validator(mode="before")
    @classmethod
    def _without_node_sections(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            k: v for k, v in given.items() if k in cls.model_fields or k not in Config.model_fields
        }


class Config(_Section):
    node: Node
    schedule: Schedule = Schedule()
    trap: Trap
    camera: Camera
    detector: Detector = Detector()
    alerts: Alerts = Alerts.model_validate({})
    evidence: Evidence = Evidence()
    weather: Weather | None = None
    notify: Notify = Notify()
    mqtt: Mqtt | None = None
    influxdb: InfluxDb | None = None

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.schedule.windows, self.node.zone)

    @property
    def lag(self) -> timedelta:
        """How late samples are: a spot must reach the camera, and arrivals be confirmed."""
        slots = max(self.trap.tape.camera_offset if self.trap.tape else 1, 1)
        return self.schedule.every * (slots + (self.trap.mode == "accumulating"))

    def watcher(self, species: str, rules: Rules, *, validated: bool) -> Watcher:
        passive = self.trap.passive
        rules = rules.for_passive_slide() if passive else rules
        return Watcher(self.node.id, species, rules, self.timetable, validated, passive)

    @model_validator(mode="before")
    @classmethod
    def _simulated_trap_has_everything(cls, given: dict[str, Any]) -> dict[str, Any]:
        camera, trap = given.get("camera"), given.get("trap", {})
        if not (isinstance(camera, dict) and isinstance(trap, dict)):
            return given
        if camera.get("source") != SIMULATED:
            return given
        whole: dict[str, Any] = {
            "mode": "fresh-spot",
            "port": SIMULATED,
            "deposit_mm2": 28,
            "x": {"axis": "X", "min_mm": -50, "max_mm": 50},
            "y": {"axis": "Y", "min_mm": -50, "max_mm": 50},
            "focus": {"axis": "Z", "min_mm": -0.1, "max_mm": 0.1},
        }
        if not trap.get("passive"):
            whole["flow_l_per_min"] = 10
        if trap.get("mode") != "accumulating":
            whole["tape"] = {"axis": "A", "step_mm": 10, "spots": 10**9, "camera_offset": 1}
        return given | {"trap": whole | trap}

    @model_validator(mode="after")
    def _sections_agree(self) -> Config:
        if self.camera.kind == "folder" and self.trap.port:
            raise ValueError("trap.port: a trap is driven only with a live camera, not a folder")
        if self.camera.kind != "folder" and self.trap.mode is None:
            raise ValueError(
                'trap.mode: a live camera needs "fresh-spot" (clean tape for each sample) or '
                '"accumulating" (one slide that stays put); the wrong one gives wrong numbers'
            )
        if self.weather and not self.mqtt:
            raise ValueError("[weather] is read from the broker, so it needs [mqtt]")
        return self


class _Secrets(BaseSettings):
    mqtt: dict[str, str] = {}
    influxdb: dict[str, str] = {}


_Loaded = TypeVar("_Loaded", Config, BridgeConfig)


def load(path: Path, shape: type[_Loaded]) -> _Loaded:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"{path}: larger than 1 MB, so not a trapwatch config")
        return parse(data.decode("utf-8-sig"), path, shape)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def parse(text: str, path: Path, shape: type[_Loaded]) -> _Loaded:
    """Variables such as TRAPWATCH_MQTT__PASSWORD add to the servers' sections."""
    try:
        given = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    variables = EnvSettingsSource(_Secrets, env_prefix="TRAPWATCH_", env_nested_delimiter="__")
    for section, keys in variables().items():
        if isinstance(given.get(section), dict):
            given[section] |= keys
    try:
        return shape.model_validate(given, context=path.absolute().parent)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}. See docs/configuration.md") from None
