"""A training picture in the making, and the one way that spores are pasted on it."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from trapwatch.devices.simulator.sprites import Sprite, bounds
from trapwatch.vision.detections import Floats, area, intersection
from trapwatch.vision.images import Frame

_LEAST_SHOWN = 0.04
_MOST_COVERED = 0.25


@dataclass
class Canvas:
    pixels: Frame
    um_per_px: float
    boxes: list[Floats] = field(default_factory=list)
    class_ids: list[int] = field(default_factory=list)

    @property
    def xyxy(self) -> Floats:
        return np.array(self.boxes, np.float32).reshape(-1, 4)

    def add(self, outline: Floats, class_id: int) -> None:
        """Box what shows of it. Even a tip counts, as the rule for a field's edges needs."""
        height, width = self.pixels.shape[:2]
        edges = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
        shown, corners = cv2.intersectConvexConvex(outline, edges)
        # The corner of a mere box may show nothing of the object.
        if shown <= (_LEAST_SHOWN if len(outline) > 4 else 0.2) * cv2.contourArea(outline):
            return
        seen = bounds(np.asarray(corners, np.float32)[:, 0])
        if (seen[2:] - seen[:2]).min() >= 3:
            self.boxes.append(seen)
            self.class_ids.append(class_id)

    def paste(self, sprite: Sprite, class_id: int | None, centre: Any, turn: Floats) -> None:
        """It may partly overlap another, and is left out where it would hide one."""
        outline = sprite.outline_at(centre, turn, self.um_per_px)
        box, others = bounds(outline), self.xyxy
        shared = intersection(box[None], others)[0]
        if (shared <= _MOST_COVERED * np.minimum(area(others), area(box))).all():
            sprite.stamp(self.pixels, centre, turn, self.um_per_px)
            if class_id is not None:
                self.add(outline, class_id)
