"""A whole training run: plan it, train or resume, and export."""

from collections.abc import Callable
from pathlib import Path

import torch

from trapwatch.devices.simulator.drawing import SPORES
from trapwatch.errors import InputError
from trapwatch.networks.architectures import ARCHITECTURES
from trapwatch.training.datasets import LabelledSet
from trapwatch.training.export import export
from trapwatch.training.job import Job
from trapwatch.training.trainer import MAP50, Trainer, settings
from trapwatch.vision.card import CARD_FILE, Card, model_folder, read_card

MODEL_UM_PER_PX = 0.7


def plan(
    sets: list[LabelledSet],
    renames: dict[str, str],
    *,
    arch: str | None,
    start_from: str | None,
    pretrained: bool,
    um_per_px: float | None,
    minutes: float,
    seed: int,
) -> Job:
    folder = model_folder(start_from).resolve() if start_from else None
    parent = read_card(folder) if folder else None
    if parent and arch not in (None, parent.arch):
        raise InputError(f"--from {start_from} is a {parent.arch} model; leave out --arch")
    arch = parent.arch if parent else arch or next(iter(ARCHITECTURES))
    if arch not in ARCHITECTURES:
        raise InputError(f"--arch {arch}: choose one of {', '.join(ARCHITECTURES)}")
    seen = {name for data in sets for frame in data.split("train") for name in frame.names}
    for data in sets:
        data.split("val")
    labelled = [name for data in sets for name in data.classes]
    known = [name for name, entry in parent.classes.items() if entry.validated] if parent else []
    return Job(
        data=[data.file.resolve() for data in sets],
        data_um_per_px=[data.um_per_px for data in sets],
        renames=renames,
        arch=arch,
        parent=folder,
        pretrained=pretrained,
        classes=list(dict.fromkeys([*(parent.classes if parent else ()), *labelled, *SPORES])),
        kept=[name for name in known if name not in seen],
        um_per_px=um_per_px or (parent.um_per_px if parent else MODEL_UM_PER_PX),
        minutes=minutes,
        seed=seed,
    )


def train(
    job: Job, out: Path, device: str | None, report: Callable[[float, float | None], None]
) -> Card:
    """Resume the same job where `out` holds it unfinished.

    `report` hears the seconds spent and the last mAP50 on `val` after each step.
    """
    job_file = out / "run" / "job.json"
    if (out / CARD_FILE).exists():
        raise InputError(f"{out} already holds a model; choose another --out")
    checkpointed = (out / "run" / "weights" / "last.pt").exists()
    if checkpointed and Job.model_validate_json(job_file.read_bytes()) != job:
        raise InputError(
            f"{out} holds an unfinished run with other options, which {job_file} lists; "
            "repeat them to resume it, or choose another --out"
        )
    job_file.parent.mkdir(parents=True, exist_ok=True)
    job_file.write_text(job.model_dump_json(indent=2), encoding="utf-8")
    device = device or ("0" if torch.cuda.is_available() else "cpu")
    try:
        trainer = Trainer(overrides=settings(job_file.resolve(), job, device))
    except ValueError as error:
        raise InputError(
            f"--device {device}: give `cpu`, or GPUs of this machine as 0,1"
        ) from error
    if not trainer.ddp:
        trainer.add_callback(
            "on_train_batch_end", lambda t: report(t.spent_s, t.metrics[MAP50] or None)
        )
    trainer.train()
    # Our own checkpoint, written a moment ago; nothing pickled goes into the model.
    return export(torch.load(trainer.last, "cpu", weights_only=False)["ema"], job, out)
