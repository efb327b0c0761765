from collections import Counter

import numpy as np
import pytest

from tests.making import HOUR, JULY
from trapwatch.devices.simulator import drawing
from trapwatch.devices.simulator.instrument import SimulatedCamera, SimulatedTrap
from trapwatch.devices.simulator.season import Season
from trapwatch.node.intake import scan_field
from trapwatch.node.trap_intake import field_origins_um


@pytest.mark.parametrize(
    ("species", "shortest", "longest"),
    [("exserohilum", 70, 143), ("puccinia", 23, 35), ("sporisorium", 9, 15.5)],
)
def test_spores_are_drawn_at_their_true_length(species, shortest, longest):
    rng = np.random.default_rng(0)
    for sprite in (drawing.SPORES[species](rng) for _ in range(30)):
        assert shortest <= np.ptp(sprite.outline_xy[:, 0]) * sprite.um_per_px <= longest


def test_a_season_has_a_daily_rhythm_and_an_outbreak():
    level = [Season(JULY, 0).per_m3(JULY + hour * HOUR)["exserohilum"] for hour in range(24 * 30)]
    assert level[24 * 20 + 14] / level[24 * 20 + 2] == pytest.approx(5, rel=0.01)
    assert max(level) > 200 > 5 > level[-1]


def test_the_model_recovers_the_true_counts_of_whole_deposits(detector):
    trap = SimulatedTrap(Season(JULY, 0), flow_l_per_min=10, deposit_mm2=36)
    camera, true, counted = SimulatedCamera(trap, 1.0, 0), Counter(), Counter()
    for day in (4, 11):
        trap.start_exposure(JULY + (24 * day + 13) * HOUR)
        assert trap.end_exposure(JULY + (24 * day + 14) * HOUR) == 3600
        true += trap.spot.true_counts
        for origin in field_origins_um(36, 1000, 600, wanted=1000):
            trap.move_to(*origin)
            scan = scan_field(detector, camera.grab(), 1.0)
            counted += {name: tally.count for name, tally in scan.tallies.items()}
    for species in ("exserohilum", "puccinia"):
        assert true[species] > 50
        assert counted[species] == pytest.approx(true[species], rel=0.15)
