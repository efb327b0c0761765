"""The choices of `trapwatch train --arch`."""

from collections.abc import Callable

from trapwatch.networks import mobile
from trapwatch.networks.base import Network

# Each takes the number of classes, and whether to start from downloaded weights.
ARCHITECTURES: dict[str, Callable[[int, bool], Network]] = {"mobile": mobile.build}
