"""Puts each message in the outbox of every destination that takes it."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from datetime import datetime

from trapwatch.aerobiology.alerts import Alert, Message
from trapwatch.delivery.couriers import Courier
from trapwatch.delivery.messages import RETAINED, SampleMessage, topic

_FAREWELL_S = 3.0


class Post:
    def __init__(self, couriers: Sequence[Courier]) -> None:
        self.couriers = couriers

    def queue(self, leaf: str, message: Message, now: datetime) -> None:
        """Call it inside the transaction that stores what the message tells."""
        payload, name = message.model_dump_json().encode(), topic(message.node, leaf)
        # An old revision that is sent again would overwrite the new one in InfluxDB.
        subject = message.id if isinstance(message, SampleMessage) else None
        for courier in self.couriers:
            if courier.carries(leaf, message.kind if isinstance(message, Alert) else None):
                courier.outbox.add(name, payload, now, name if leaf in RETAINED else subject)
                # It cannot read the outbox before the transaction ends.
                courier.wake()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """On the way out the couriers get a moment to finish; the outbox keeps the rest."""
        for courier in self.couriers:
            courier.thread.start()
        try:
            yield
        finally:
            for courier in self.couriers:
                courier.stop()
            deadline = time.monotonic() + _FAREWELL_S
            for courier in self.couriers:
                courier.thread.join(max(deadline - time.monotonic(), 0))
