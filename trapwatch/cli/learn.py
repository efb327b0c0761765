"""`trapwatch train` and `trapwatch eval`."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trapwatch.cli.options import SCALE_HELP, Json, Renames, checked_scale, parse_renames
from trapwatch.cli.output import complain, print_json, print_table, progress_bar
from trapwatch.errors import InputError

if TYPE_CHECKING:
    from trapwatch.training.datasets import LabelledSet

_DATA_HELP = "YOLO, Pascal VOC, COCO or LabelMe labels: their folder, data.yaml or JSON file."
_MOST_NOTES = 40


@contextlib.contextmanager
def _train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this command needs {error.name}; in a checkout of trapwatch, run: "
            "pip install '.[train]'"
        ) from error


def _name_faults(data: "LabelledSet") -> None:
    for note in data.notes[:_MOST_NOTES]:
        complain(note)
    if data.notes[_MOST_NOTES:]:
        complain(f"{data.path}: and {len(data.notes) - _MOST_NOTES} more like these")


def _describe(data: "LabelledSet") -> None:
    objects = [data.objects(split) for split in data.splits]
    print_table(
        [f"{data.name} ({data.format})", *data.splits],
        ([name, *(counts[name] for counts in objects)] for name in data.classes),
        ["pictures", *map(len, data.splits.values())],
    )
    _name_faults(data)


def train(
    data: Annotated[list[Path], typer.Argument(help=_DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The model folder to make.")],
    um_per_px: Annotated[
        list[float] | None,
        typer.Option(help=f"{SCALE_HELP} One for each DATA; none for photos of leaves."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="The time budget; 60 for spores if unset.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="A budget of steps instead.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="A model to start from, `default` or `leaves`.")
    ] = None,
    renames: Renames = None,
    background: Annotated[
        list[Path] | None, typer.Option(help="A folder of pictures that hold nothing to find.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="`cpu`, or GPUs as `0` or `0,1`; a GPU, if any, if unset.")
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(help="cascade, mobile, leaf, yolov8, spm or cbs."),
    ] = None,
    width: Annotated[str | None, typer.Option(help="`s` as published, or `n`.")] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(help="A part of spm or cbs to leave out."),
    ] = None,
    model_um_per_px: Annotated[
        float | None,
        typer.Option(help="The scale that it works at; finer is slower."),
    ] = None,
    pretrained: Annotated[
        bool,
        typer.Option(
            help="A new cascade, mobile or leaf downloads ImageNet weights from huggingface.co."
        ),
    ] = True,
    preset: Annotated[
        str | None,
        typer.Option(help="spores, leaves, spm-paper or cbs-paper."),
    ] = None,
    balance: Annotated[
        bool,
        typer.Option("--balance", help="Paste rare classes until level."),
    ] = False,
    side_px: Annotated[
        int | None,
        typer.Option(min=64, max=1536, help="The side of what is fed."),
    ] = None,
    batch: Annotated[int | None, typer.Option(min=2, max=4096, help="Pictures a step.")] = None,
    lr: Annotated[float | None, typer.Option(min=0, max=1, help="The learning rate.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
) -> None:
    """Train a detector on labelled pictures. Run it again to resume after an interruption.

    \b
    Examples:
      trapwatch train my-frames --um-per-px 0.55 --from default --minutes 20 --out my-model
      trapwatch train my-leaves --from leaves --out my-leaf-model
    """
    from trapwatch.vision.card import NO_SCALE, Evidence, model_folder, read_card

    scales = [checked_scale(scale) for scale in um_per_px or []] or [NO_SCALE]
    scales *= len(data) if len(scales) == 1 else 1
    if len(scales) != len(data):
        raise InputError(f"give --um-per-px once, or {len(data)} times: once for each DATA")
    names = parse_renames(renames)
    with _train_extra():
        from trapwatch.training import planning
        from trapwatch.training import train as training
        from trapwatch.training.datasets import open_sets
    sets = open_sets(data, scales, names)
    options = planning.Options(
        start_from=start_from,
        preset=preset,
        arch=arch,
        width=width,
        without=without or (),
        model_um_per_px=None if model_um_per_px is None else checked_scale(model_um_per_px),
        side_px=side_px,
        batch=batch,
        lr=lr,
        background=background or (),
        balance=balance,
        pretrained=pretrained,
        minutes=minutes,
        steps=steps,
        seed=seed,
    )
    for labelled in sets:
        _describe(labelled)
    job = planning.plan(sets, names, options, out)
    known = read_card(model_folder(start_from)).classes if start_from else job.classes
    if new := [name for name in job.classes if name not in known]:
        complain(
            f"unknown to {start_from}, so learnt as new: {', '.join(new)}. "
            "If one is another name for a class that it has, start again with --map OLD=NEW."
        )
    with progress_bar() as bar:
        task = bar.add_task("Reading the pictures", total=1)

        def report(progress: float, map50: float | None) -> None:
            text = f"Learning {job.preset.subject}: {5 * int(20 * min(progress, 1))}%"
            text += f", mAP50 {map50:.3f} on val" if map50 else ""
            if bar.disable and text != bar.tasks[task].description:
                print(text, file=sys.stderr)
            bar.update(task, completed=progress, description=text)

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
    um_per_px: Annotated[
        float | None, typer.Option(help=f"{SCALE_HELP} None for photos of leaves.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A model folder; `default` or `leaves` if unset.")
    ] = None,
    split: Annotated[str, typer.Option(help="train, val, test or all.")] = "val",
    renames: Renames = None,
    plots: Annotated[
        Path | None, typer.Option(help="Draw the confusion matrix and PR curves into this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled pictures.

    \b
    Example:
      trapwatch eval my-frames --um-per-px 0.55 --model my-model --split test --plots scores/
    """
    with _train_extra():
        from trapwatch.training import evaluate as evaluation
        from trapwatch.training.datasets import open_sets
    from trapwatch.vision.card import NO_SCALE

    scale = NO_SCALE if um_per_px is None else checked_scale(um_per_px)
    [labelled] = open_sets([data], [scale], parse_renames(renames))
    _name_faults(labelled)
    detector = evaluation.detector_for(labelled, model)
    with progress_bar() as bar:
        scores = evaluation.evaluate(detector, labelled, split, bar.track, plots)
    if as_json:
        print_json({"model": detector.hash, "split": split, **dataclasses.asdict(scores)})
        return
    whole = [scores.precision, scores.recall, scores.f1, scores.map50, scores.map50_95]
    print_table(
        ["class", "objects", "counted", "P", "R", "F1", "mAP50", "mAP50-95", "count error"],
        ([name, *dataclasses.astuple(row)] for name, row in scores.classes.items()),
        [f"{scores.frames} pictures of {split}", "", "", *whole, scores.count_error],
    )
