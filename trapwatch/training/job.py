"""What a training run was asked to do, as stored beside its checkpoint."""

import shlex
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from trapwatch.training.datasets import LabelledSet, open_sets
from trapwatch.vision.card import model_folder


class Job(BaseModel):
    """Everything that a resumed run, or a worker on another GPU, needs to build the same run."""

    model_config = ConfigDict(frozen=True)

    data: list[Path]
    data_um_per_px: list[float]
    renames: dict[str, str]
    arch: str
    parent: Path | None
    pretrained: bool
    classes: list[str]
    # The parent's classes that the data lacks, which must not be forgotten.
    kept: list[str]
    um_per_px: float
    minutes: float
    seed: int

    def sets(self) -> list[LabelledSet]:
        return open_sets(self.data, self.data_um_per_px, self.renames)

    def command(self, out: Path) -> str:
        """The command for the card. It names folders without their paths, which are private."""
        words = ["trapwatch", "train", *(data.name for data in self.sets())]
        for um_per_px in self.data_um_per_px:
            words += ["--um-per-px", f"{um_per_px:g}"]
        for old, new in self.renames.items():
            words += ["--map", f"{old}={new}"]
        if self.parent is None:
            words += ["--arch", self.arch, *([] if self.pretrained else ["--no-pretrained"])]
        else:
            shipped = self.parent == model_folder("default").resolve()
            words += ["--from", "default" if shipped else self.parent.name]
        words += ["--model-um-per-px", f"{self.um_per_px:g}"]
        words += ["--minutes", f"{self.minutes:g}", "--seed", str(self.seed)]
        return shlex.join([*words, "--out", out.resolve().name])
