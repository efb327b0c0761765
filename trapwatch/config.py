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

from trapwatch.aerobiology.rules import Rules
from trapwatch.aerobiology.species import DISEASES
from trapwatch.errors import InputError, explain

SIMULATED = "simulated"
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
        return text if text == keyword or "://" in text else str(_beside_config(Path(text), info))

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


class Trap(_Section):
    mode: Literal["fresh-spot"] = "fresh-spot"
    flow_l_per_min: float = Field(gt=0)
    deposit_mm2: float = Field(gt=0)
    fields: int = Field(default=20, ge=1)


class Camera(_Section):
    source: Annotated[str, Field(min_length=1), _path_unless(SIMULATED)]
    um_per_px: float = Field(ge=0.02, le=10)
    seed: int = Field(default=0, ge=0)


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
    weather: Weather | None = None
    notify: Notify = Notify()
    mqtt: Mqtt | None = None
    influxdb: InfluxDb | None = None

    @model_validator(mode="after")
    def _weather_needs_a_broker(self) -> Config:
        if self.weather and not self.mqtt:
            raise ValueError("[weather] is read from the broker, so it needs [mqtt]")
        return self


class _Secrets(BaseSettings):
    mqtt: dict[str, str] = {}
    influxdb: dict[str, str] = {}


_Loaded = TypeVar("_Loaded", Config, BridgeConfig)


def load(path: Path, shape: type[_Loaded]) -> _Loaded:
    """Read a TOML file. Variables such as TRAPWATCH_MQTT__PASSWORD add to its servers' sections."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"{path}: larger than 1 MB, so not a trapwatch config")
        given = tomli.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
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
