from dataclasses import replace

import pytest

from tests.making import HOUR, JULY
from trapwatch.aerobiology.instrument import Condition, changes, troubles

WELL = Condition(JULY, HOUR, measured_at=JULY - HOUR, recorded_until=JULY, disk_free_mb=5000)


@pytest.mark.parametrize(
    ("change", "rules"),
    [
        ({}, []),
        ({"measured_at": JULY - 4 * HOUR}, ["no_sample"]),
        ({"measured_at": JULY - 4 * HOUR, "every": 6 * HOUR}, []),
        ({"recorded_until": JULY + HOUR}, ["clock"]),
        ({"disk_free_mb": 50}, ["disk"]),
        ({"waiting_since": {"mqtt": JULY - HOUR}}, []),
        ({"waiting_since": {"mqtt": JULY - 7 * HOUR}}, ["backlog"]),
        ({"faults": {"camera": "it is gone."}}, ["camera"]),
    ],
)
def test_each_trouble_has_its_rule(change, rules):
    assert list(troubles(replace(WELL, **change))) == rules


def test_a_trouble_is_raised_once_and_cleared_under_the_same_id():
    [raised] = changes("north", {}, {"disk": "full."}, JULY)
    assert (raised.kind, raised.species) == ("instrument", None)
    assert changes("north", {"disk": raised}, {"disk": "fuller."}, JULY + HOUR) == []
    [cleared] = changes("north", {"disk": raised}, {}, JULY + HOUR)
    assert (cleared.id, cleared.state) == (raised.id, "cleared")
