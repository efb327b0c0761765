"""A node's side of the broker."""

import contextlib
import time
from collections.abc import Callable, Mapping

from paho.mqtt.client import MQTTMessage, topic_matches_sub
from pydantic import ValidationError

from trapwatch.config import Mqtt
from trapwatch.delivery.couriers import Courier
from trapwatch.delivery.link import WINDOW, Link, tls_context
from trapwatch.delivery.messages import BRIDGES, RETAINED, Receipt, leaf_of, topic
from trapwatch.store.outbox import Letter, Outbox, digest

# How long a bridge has to send its receipt. The wait doubles while resending brings none.
_FIRST_PATIENCE_S, _LONGEST_PATIENCE_S = 5.0, 3600.0


class _Resender:
    """Sends again what the broker took but no bridge has stored, while a bridge is online."""

    def __init__(self, outbox: Outbox, replay_topic: str) -> None:
        self._outbox, self._replay_topic = outbox, replay_topic
        self._bridges: set[str] = set()
        self._patience_s = _FIRST_PATIENCE_S
        self._due: float | None = None
        self._expected: set[int] = set()
        self._replaying = False

    def hear_bridge(self, message: MQTTMessage) -> None:
        if message.payload == b"online":
            self._bridges.add(message.topic)
            self._patience_s, self._due = _FIRST_PATIENCE_S, None
        else:
            self._bridges.discard(message.topic)

    def _unreceipted(self) -> list[Letter]:
        outbox = self._outbox
        return [x for name in outbox.topics("sent") for x in outbox.oldest(name, WINDOW, "sent")]

    def work(self, link: Link) -> float | None:
        """Returns the seconds until it has more to do, if it has."""
        letters = self._unreceipted() if self._bridges else []
        if not letters:
            self._patience_s, self._due, self._replaying = _FIRST_PATIENCE_S, None, False
            return None
        now = time.monotonic()
        overdue = [letter for letter in letters if letter.seq in self._expected]
        if self._due is not None and overdue and now < self._due:
            return self._due - now
        if self._due is None or not overdue:
            self._patience_s = _FIRST_PATIENCE_S
            # Once a replay is answered, the rest of that backlog follows without another wait.
            overdue = letters if self._replaying and len(letters) >= WINDOW // 2 else []
        else:
            self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)
        link.publish([(self._replay_topic, letter.payload) for letter in overdue])
        self._replaying, self._expected = bool(overdue), {letter.seq for letter in letters}
        self._due = time.monotonic() + self._patience_s
        return self._patience_s


class MqttCourier(Courier):
    """Publishes the outbox, takes in receipts, and passes other topics' messages to `listeners`."""

    def __init__(
        self,
        outbox: Outbox,
        settings: Mqtt,
        node: str,
        listeners: Mapping[str, Callable[[bytes, bool], None]],
    ) -> None:
        super().__init__(outbox)
        tls_context(settings)
        self._settings, self._node, self._listeners = settings, node, listeners
        self._link: Link | None = None
        self._retained: dict[str, bytes] = {}

    def carries(self, leaf: str, kind: str | None) -> bool:
        return True

    def wake(self) -> None:
        if link := self._link:
            link.inbox.put(None)

    def _deliver(self) -> None:
        """Lasts as long as the connection does."""
        client_id = f"trapwatch-node-{self._node}"
        link = Link(self._settings, client_id, topic(self._node, "availability"))
        resender = _Resender(self.outbox, topic(self._node, "replay"))
        with link.connected():
            self._link = link
            try:
                link.announce("online")
                # A broker that restarted may have lost what it retained.
                link.publish(list(self._retained.items()), retain=True)
                for name in (topic(self._node, "receipts"), f"{BRIDGES}/+", *self._listeners):
                    link.subscribe(name)
                self._serve(link, resender)
                link.announce("stopped")
            finally:
                self._link = None

    def _serve(self, link: Link, resender: _Resender) -> None:
        held_until: dict[str, float] = {}
        while True:
            stopping, now = self._stopping.is_set(), time.monotonic()
            waiting = self.outbox.topics()
            ready = [name for name in waiting if held_until.get(name, 0) <= now]
            for name in ready:
                # A topic that was refused is tried again with one message, not a whole window.
                limit = WINDOW if held_until.pop(name, None) is None else 1
                if refusal := self._publish(link, name, limit):
                    problem = f"the broker refuses {name}: {refusal}"
                    held_until[name] = now + self.retry.failed(problem)
            held_until = {name: due for name, due in held_until.items() if name in waiting}
            if not held_until:
                self.retry.succeeded()
            if stopping and not ready:
                return
            waits = [0.0] if ready else [due - now for due in held_until.values()]
            if not ready and (resend_in_s := resender.work(link)) is not None:
                waits.append(resend_in_s)
            for message in link.receive(min(waits, default=None)):
                self._hear(message, resender)
                link.acknowledge(message)

    def _publish(self, link: Link, name: str, limit: int) -> str | None:
        """Send a topic's oldest messages, and return the broker's refusal, if any."""
        letters = self.outbox.oldest(name, limit)
        retain = leaf_of(name) in RETAINED
        verdicts = link.publish([(name, letter.payload) for letter in letters], retain=retain)
        taken = [x for x, verdict in zip(letters, verdicts, strict=True) if not verdict.is_failure]
        if retain:
            self._retained.update((name, letter.payload) for letter in taken)
            self.outbox.remove(digest(letter.payload) for letter in taken)
        else:
            self.outbox.mark(taken, "sent")
        return next((str(verdict) for verdict in verdicts if verdict.is_failure), None)

    def _hear(self, message: MQTTMessage, resender: _Resender) -> None:
        if message.topic == topic(self._node, "receipts"):
            with contextlib.suppress(ValidationError):
                self.outbox.remove(Receipt.model_validate_json(message.payload).stored)
        elif message.topic.startswith(f"{BRIDGES}/"):
            resender.hear_bridge(message)
        for pattern, listener in self._listeners.items():
            if topic_matches_sub(pattern, message.topic):
                listener(bytes(message.payload), message.retain)
