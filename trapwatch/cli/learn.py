"""`trapwatch train` and `trapwatch eval`."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from trapwatch.cli.options import SCALE_HELP, Json, Model, Renames, checked_scale, parse_renames
from trapwatch.cli.output import print_json, print_table, progress_bar
from trapwatch.errors import InputError

_DATA_HELP = "YOLO labels: a data.yaml, or its folder."


@contextlib.contextmanager
def _train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this command needs {error.name}; in a checkout of trapwatch, run: "
            "pip install '.[train]'"
        ) from error


def train(
    data: Annotated[list[Path], typer.Argument(help=_DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The model folder to make.")],
    um_per_px: Annotated[list[float], typer.Option(help=f"{SCALE_HELP} One for each DATA.")],
    minutes: Annotated[float, typer.Option(help="The time budget.")] = 60,
    start_from: Annotated[
        str | None, typer.Option("--from", help="A model to start from, or `default`.")
    ] = None,
    arch: Annotated[str | None, typer.Option(help="The architecture. [default: mobile]")] = None,
    model_um_per_px: Annotated[
        float | None, typer.Option(help="The scale that the model works at; finer is slower.")
    ] = None,
    renames: Renames = None,
    pretrained: Annotated[
        bool, typer.Option(help="Without --from, download ImageNet weights from huggingface.co.")
    ] = True,
    device: Annotated[
        str | None, typer.Option(help="`cpu`, or GPUs as `0` or `0,1`. [default: a GPU, if any]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
) -> None:
    """Train a detector on labelled frames. Run it again to resume after an interruption.

    \b
    Example:
      trapwatch train my-frames --um-per-px 0.55 --from default --minutes 20 --out my-model
    """
    if not 0 < minutes < 1e6:
        raise InputError(f"--minutes {minutes:g}: give a time above 0")
    scales = um_per_px * len(data) if len(um_per_px) == 1 else um_per_px
    if len(scales) != len(data):
        raise InputError(f"give --um-per-px once, or {len(data)} times: once for each DATA")
    names = parse_renames(renames)
    with _train_extra():
        from trapwatch.training import train as training
        from trapwatch.training.datasets import open_sets
    from trapwatch.vision.card import Evidence

    sets = open_sets(data, [checked_scale(scale) for scale in scales], names)
    job = training.plan(
        sets,
        names,
        arch=arch,
        start_from=start_from,
        pretrained=pretrained,
        um_per_px=None if model_um_per_px is None else checked_scale(model_um_per_px),
        minutes=minutes,
        seed=seed,
    )
    with progress_bar() as bar:
        task = bar.add_task("Reading the frames", total=60 * minutes)

        def report(spent_s: float, map50: float | None) -> None:
            text = f"Minute {spent_s // 60 + 1:.0f} of {minutes:g}"
            text += f", mAP50 {map50:.3f} on val" if map50 else ""
            if bar.disable and text != bar.tasks[task].description:
                print(text, file=sys.stderr)
            bar.update(task, completed=spent_s, description=text)

        card = training.train(job, out, device, report)
    print_table(
        ["class", "threshold", "evidence", "objects in val", "precision", "recall"],
        (
            [name, entry.threshold, seen.kind, seen.objects, seen.precision, seen.recall]
            if isinstance(seen := entry.evidence, Evidence)
            else [name, entry.threshold, seen, None, None, None]
            for name, entry in card.classes.items()
        ),
    )
    print(f"The model is in {out}. Its run/ folder holds plots and checkpoints, and can go.")


def evaluate(
    data: Annotated[Path, typer.Argument(help=_DATA_HELP)],
    um_per_px: Annotated[float, typer.Option(help=SCALE_HELP)],
    model: Model = "default",
    split: Annotated[str, typer.Option(help="train, val or test.")] = "val",
    renames: Renames = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled frames.

    \b
    Example:
      trapwatch eval my-frames --um-per-px 0.55 --model my-model --split test
    """
    with _train_extra():
        from trapwatch.training import evaluate as evaluation
        from trapwatch.training.datasets import open_sets
    from trapwatch.vision.detector import Detector

    [labelled] = open_sets([data], [checked_scale(um_per_px)], parse_renames(renames))
    detector = Detector(model)
    with progress_bar() as bar:
        scores = evaluation.evaluate(detector, labelled, split, bar.track)
    if as_json:
        print_json({"model": detector.hash, "split": split, **dataclasses.asdict(scores)})
        return
    whole = [scores.map50, scores.map50_95, scores.count_error]
    print_table(
        ["class", "objects", "counted", "precision", "recall", "mAP50", "mAP50-95", "count error"],
        ([name, *dataclasses.astuple(row)] for name, row in scores.classes.items()),
        [f"{scores.frames} frames of {split}", "", "", "", "", *whole],
    )
