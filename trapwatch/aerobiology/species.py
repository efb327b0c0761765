"""The spore types that trapwatch knows something about, beyond their names."""

import re
from dataclasses import dataclass

# Hyphae and debris: a class to learn, never a spore to report.
DEBRIS = "mycelium"


@dataclass(frozen=True)
class InfectionWeather:
    """Leaves wet for this long without a break, between these temperatures."""

    wet_h: float
    coolest_c: float
    warmest_c: float


@dataclass(frozen=True)
class Disease:
    """What a spore type causes in corn, and what a grower does on hearing of it."""

    name: str
    advice: str
    weather: InfectionWeather | None


DISEASES = {
    "exserohilum": Disease(
        "Northern corn leaf blight",
        "Next step: scout now for long grey-green lesions on the lower leaves.",
        InfectionWeather(6, 18, 27),
    ),
    "puccinia": Disease(
        "Common rust",
        "Next step: scout now for cinnamon pustules on both sides of the leaves.",
        InfectionWeather(6, 16, 25),
    ),
    "sporisorium": Disease(
        "Head smut",
        "A source is near, and a risk to later crops: scout for smutted ears and tassels.",
        None,
    ),
}


def check_species_id(name: str) -> str:
    """Pass a name that stays plain text in a tag, a query and a spreadsheet; refuse others."""
    if not re.fullmatch(r"\w([\w .-]{0,62}[\w.])?", name):
        raise ValueError(
            f"{name[:70]!r} cannot name a species: use up to 64 letters, digits and `_`, "
            "with spaces, `.` and `-` between them"
        )
    return name
