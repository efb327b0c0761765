"""Reads labelled frames in the YOLO layout."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from trapwatch.aerobiology.species import check_species_id
from trapwatch.errors import InputError
from trapwatch.image_files import images_under
from trapwatch.vision.card import model_folder, read_card
from trapwatch.vision.detections import Floats
from trapwatch.vision.images import Frame


@dataclass(frozen=True)
class LabelledFrame:
    """An image file and its objects, with boxes as shares of its width and height."""

    path: Path
    um_per_px: float
    names: tuple[str, ...]
    relative_xyxy: Floats

    def xyxy(self, frame: Frame) -> Floats:
        return self.relative_xyxy * np.array(frame.shape[1::-1] * 2, np.float32)


@dataclass(frozen=True)
class LabelledSet:
    """A `data.yaml`, and the scale and class names that the user gave for it."""

    file: Path
    um_per_px: float
    given_names: tuple[str, ...]
    classes: tuple[str, ...]
    root: str
    folders: dict[str, str]
    credit: str

    @property
    def name(self) -> str:
        return self.file.resolve().parent.name

    def split(self, split: str) -> list[LabelledFrame]:
        """Where the set has no `val`, every fifth frame of `train` is held out as that."""
        if "val" in self.folders or split not in ("train", "val"):
            return self._listed(split)
        frames = self._listed("train")
        held_out = [frame for frame in frames if frame.names][::-5]
        if len(held_out) == sum(bool(frame.names) for frame in frames):
            raise InputError(f"{self.file}: needs a second labelled frame, to measure the model on")
        paths = {frame.path for frame in held_out}
        return [frame for frame in frames if (frame.path in paths) == (split == "val")]

    def _listed(self, split: str) -> list[LabelledFrame]:
        if split not in self.folders:
            raise InputError(f"{self.file}: names no {split} split; add `{split}: images/{split}`")
        # Roboflow writes `../train/images` for a folder that lies beside its data.yaml.
        named = self.folders[split]
        folder = self.file.parent / self.root / named
        if not folder.is_dir():
            folder = self.file.parent / named.removeprefix("../")
        frames = [self._frame(path) for path in images_under(folder)]
        if not frames:
            raise InputError(f"{self.file}: the {split} split, {folder}, holds no images")
        if not any(frame.names for frame in frames):
            raise InputError(
                f"{folder}: no labels; each `images/…/x.jpg` needs a `labels/…/x.txt` beside it"
            )
        return frames

    def _frame(self, image: Path) -> LabelledFrame:
        head, images, tail = str(image.absolute()).rpartition("/images/")
        labels = Path(f"{head}/labels/{tail}" if images else tail).with_suffix(".txt")
        lines = _text(labels).splitlines() if labels.exists() else []
        rows = [
            self._row(line, f"{labels}, line {number}")
            for number, line in enumerate(lines, 1)
            if line.strip()
        ]
        xyxy = np.array([box for _, box in rows], np.float32).reshape(-1, 4)
        return LabelledFrame(image, self.um_per_px, tuple(name for name, _ in rows), xyxy)

    def _row(self, line: str, place: str) -> tuple[str, list[float]]:
        try:
            class_id, x, y, width, height = numbers = [float(word) for word in line.split()]
        except ValueError:
            raise InputError(
                f"{place}: expected `class x y width height`, found {line.strip()[:60]!r}"
            ) from None
        if not all(math.isfinite(number) for number in numbers):
            raise InputError(f"{place}: {line.strip()[:60]!r} holds something that is no number")
        if class_id not in range(len(self.classes)):
            raise InputError(f"{place}: class {class_id:g} is not among the names in {self.file}")
        if not (0 <= x <= 1 and 0 <= y <= 1 and 0 < width < 2 and 0 < height < 2):
            raise InputError(f"{place}: give the box as shares of the frame, from 0 to 1")
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        return self.classes[int(class_id)], [min(max(side, 0), 1) for side in box]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def open_set(path: Path, um_per_px: float, renames: dict[str, str]) -> LabelledSet:
    """Open a `data.yaml`, or the folder that holds one."""
    file = path / "data.yaml" if path.is_dir() else path
    try:
        # Read as text throughout, so that a class called `no` or `007` keeps its name.
        spec = yaml.load(_text(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from error
    names = spec.get("names") if isinstance(spec, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not names or not isinstance(names, list) or not all(isinstance(n, str) for n in names):
        raise InputError(f"{file}: needs `names`, the list of classes numbered from 0")
    classes, known = [], read_card(model_folder("default")).classes
    for name in names:
        renamed = renames.get(name, name)
        try:
            # `Puccinia` as a class of its own would never raise a rust alert.
            classes.append(
                renamed.lower() if renamed.lower() in known else check_species_id(renamed)
            )
        except ValueError as error:
            raise InputError(f"{file}: {error}; rename it with --map '{name}=NEW'") from error
    folders = {key: spec[key] for key in ("train", "val", "test") if spec.get(key)}
    if not all(isinstance(folder, str) for folder in folders.values()):
        raise InputError(f"{file}: give one folder for each of train, val and test")
    root, credit = (str(spec.get(key, "")) for key in ("path", "credit"))
    return LabelledSet(file, um_per_px, tuple(names), tuple(classes), root, folders, credit)


def open_sets(paths: list[Path], scales: list[float], renames: dict[str, str]) -> list[LabelledSet]:
    sets = [open_set(path, scale, renames) for path, scale in zip(paths, scales, strict=True)]
    names = {name for data in sets for name in data.given_names}
    if misspelt := renames.keys() - names:
        raise InputError(f"--map {min(misspelt)}: the data has only {', '.join(sorted(names))}")
    return sets
