"""Runs a network in torch, wherever its weights lie."""

import threading

import torch
from torch import Tensor

from trapwatch.networks.base import Exported, Network
from trapwatch.vision.detections import Floats
from trapwatch.vision.images import Frame


class TorchRuntime:
    def __init__(self, network: Network) -> None:
        self._network, self._one_tile_at_a_time = Exported(network), threading.Lock()
        self.device = next(network.parameters()).device

    @torch.no_grad()
    def __call__(self, tile: Frame) -> tuple[Floats, Floats]:
        with self._one_tile_at_a_time:
            scores, sides = self.logits(torch.from_numpy(tile)[None].to(self.device))
            return scores[0].cpu().numpy(), sides[0].cpu().numpy()

    def logits(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        scores, sides = self._network(tiles)
        if not (scores.sum() + sides.sum()).isfinite():
            raise FloatingPointError("the network overflowed, which would read as no spores")
        return scores, sides
