"""Reads a config file."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

import tomli
from pydantic import (
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource

from trapwatch.config.whole import BridgeConfig, Config
from trapwatch.errors import InputError, explain

_MAX_BYTES = 1_000_000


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
