"""Torch modules and losses. Import this package before ultralytics, to keep that offline."""

import atexit
import importlib
import os
import tempfile

from PIL import Image

# A folder of our own, so that a user's ultralytics settings cannot switch on a tracking service.
_settings = tempfile.TemporaryDirectory(prefix="trapwatch-")
atexit.register(_settings.cleanup)
os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_VERBOSE="false",
    YOLO_CONFIG_DIR=_settings.name,
    HF_HUB_DISABLE_TELEMETRY="1",
)
# Ultralytics sets this to 1 where it is unset.
os.environ.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))

# It also replaces Pillow's `open` with one that answers a damaged file by installing a plug-in.
_open = Image.open
importlib.import_module("ultralytics")
Image.open = _open
