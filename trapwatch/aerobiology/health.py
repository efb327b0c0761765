"""A node's account of itself: its health, and its open episodes."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

from trapwatch.aerobiology.alerts import Alert, Message, Part
from trapwatch.aerobiology.episodes import Watch

Count = Annotated[int, Field(ge=0, lt=2**63)]


class Destination(Part):
    """How many messages wait for it, and why, if it is failing."""

    waiting: Count
    problem: str | None = None


class Health(Message):
    """`troubles` names the open instrument alerts, and `alerting` the species with one open."""

    time: AwareDatetime
    software: str
    model: str
    last_measured: AwareDatetime | None
    disk_free_mb: Count
    troubles: list[str]
    destinations: dict[str, Destination]
    alerting: list[str] = Field(default_factory=list)
    tape_spots_left: Count | None = None
    latitude: float | None = None
    longitude: float | None = None
    temperature_c: float | None = None
    humidity_pct: float | None = None
    leaf_wet: bool | None = None


class Episodes(BaseModel):
    """What the rules remember, by species and by instrument rule."""

    spores: dict[str, Watch] = {}
    instrument: dict[str, Alert] = {}

    @property
    def open_spores(self) -> list[Alert]:
        return [watch.open for watch in self.spores.values() if watch.open]
