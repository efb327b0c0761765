"""Alerts about the instrument, kept apart from those about spores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from trapwatch.aerobiology.alerts import Alert, episode_id

_MIN_DISK_FREE_MB = 200
_MAX_BACKLOG = timedelta(hours=6)
_MIN_SILENCE = timedelta(hours=3)


@dataclass(frozen=True)
class Condition:
    """The node's state. `faults` holds a sentence for each device that is failing."""

    now: datetime
    every: timedelta
    measured_at: datetime
    recorded_until: datetime
    disk_free_mb: int
    waiting_since: Mapping[str, datetime] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)


def troubles(state: Condition) -> dict[str, str]:
    """A sentence for each rule that is broken, by the rule's name."""
    found = dict(state.faults)
    if state.now - state.measured_at > max(3 * state.every, _MIN_SILENCE):
        found["no_sample"] = (
            f"nothing has been measured since {state.measured_at:%Y-%m-%d %H:%M} UTC, so spores "
            "would go unseen. Check the trap and the camera."
        )
    if state.recorded_until - state.now > timedelta(minutes=5):
        found["clock"] = (
            f"the clock is behind the last sample, of {state.recorded_until:%Y-%m-%d %H:%M} UTC. "
            "Check the time service."
        )
    if state.disk_free_mb < _MIN_DISK_FREE_MB:
        found["disk"] = f"only {state.disk_free_mb} MB of disk is free. Make room."
    if late := [
        to for to, since in state.waiting_since.items() if state.now - since > _MAX_BACKLOG
    ]:
        found["backlog"] = (
            f"messages have waited over 6 h for {' and '.join(late)}. They are kept; "
            "check the link and the login."
        )
    return found


def changes(
    node: str, open_alerts: Mapping[str, Alert], found: Mapping[str, str], now: datetime
) -> list[Alert]:
    """Raise each new trouble, and clear each that has gone."""
    raised = [
        Alert(
            node=node,
            id=episode_id(node, rule, now),
            time=now,
            since=now,
            state="raised",
            kind="instrument",
            rule=rule,
            message=f"Trap {node} needs attention: {sentence}",
        )
        for rule, sentence in found.items()
        if rule not in open_alerts
    ]
    cleared = [
        alert.cleared(now, f"Trap {node}: the {rule.replace('_', '-')} alert is over.")
        for rule, alert in open_alerts.items()
        if rule not in found
    ]
    return raised + cleared
