"""Scores a model folder on a labelled split."""

from collections.abc import Callable, Iterable

from trapwatch.errors import InputError
from trapwatch.training.datasets import LabelledFrame, LabelledSet
from trapwatch.training.precision import run_over
from trapwatch.training.scores import Scores, score
from trapwatch.vision.detector import Detector


def evaluate(
    detector: Detector,
    data: LabelledSet,
    split: str,
    track: Callable[[list[LabelledFrame]], Iterable[LabelledFrame]] = iter,
) -> Scores:
    frames = data.split(split)
    if unknown := sorted({name for frame in frames for name in frame.names} - {*detector.classes}):
        raise InputError(
            f"{data.file}: the model has no class {', '.join(unknown)}; "
            f"use --map OLD=NEW with one of {', '.join(detector.classes)}"
        )
    outcomes = run_over(detector.finder, detector.classes, track(frames))
    return score(outcomes, detector.classes, detector.thresholds)
