"""Runs an exported network on the CPU, with OpenVINO."""

import os
import queue
import sys

import numpy as np

from trapwatch.vision.detections import Floats
from trapwatch.vision.images import Frame

# `import openvino` would also load its model converter, which reports each import to Intel.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
_hidden = "openvino.tools.ovc" not in sys.modules
if _hidden:
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

if _hidden:
    del sys.modules["openvino.tools.ovc"]


class CpuRuntime:
    """A stream for each thread: whole frames side by side beat one frame spread over the cores."""

    def __init__(self, onnx: bytes, threads: int) -> None:
        """Raises `RuntimeError` where the bytes are no network."""
        core = openvino.Core()
        options = {"NUM_STREAMS": threads, "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(core.read_model(onnx), "CPU", options)
        self._idle: queue.LifoQueue[openvino.InferRequest] = queue.LifoQueue()
        for _ in range(threads):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, tile: Frame) -> tuple[Floats, Floats]:
        request = self._idle.get()
        try:
            outputs = request.infer([tile[np.newaxis]], share_inputs=True)
            return outputs[0][0], outputs[1][0]
        finally:
            self._idle.put(request)
