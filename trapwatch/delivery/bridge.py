"""Stores every node's messages in InfluxDB, and acknowledges each only once it is stored."""

import contextlib
import logging
import re
import threading
from collections import defaultdict

from paho.mqtt.client import MQTTMessage
from pydantic import ValidationError

from trapwatch.config import NODE_ID, BridgeConfig
from trapwatch.delivery import points
from trapwatch.delivery.influx import InfluxWriter
from trapwatch.delivery.link import Link
from trapwatch.delivery.messages import BRIDGES, EVENTS, RETAINED, Receipt, leaf_of, topic
from trapwatch.delivery.retry import Retry, Unavailable
from trapwatch.errors import explain
from trapwatch.store.outbox import digest

log = logging.getLogger(__name__)

MAX_PAYLOAD_BYTES = 256_000
_STOP_CHECK_S = 0.5


def _node_of(message: MQTTMessage) -> str:
    return message.topic.split("/")[1]


def _lines(message: MQTTMessage) -> list[str]:
    """No lines for a bad message. The node is the topic's, which a broker's ACL can vouch for."""
    try:
        if not re.fullmatch(NODE_ID, node := _node_of(message)):
            raise ValueError("the topic does not name a node")
        if len(message.payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"larger than {MAX_PAYLOAD_BYTES} bytes")
        return points.lines(points.read_message(message.payload).model_copy(update={"node": node}))
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else str(error)
        log.error("Setting aside a message on %r: %r", message.topic, reason[:300])
        return []


class Bridge:
    def __init__(self, config: BridgeConfig, stop: threading.Event) -> None:
        self._config, self._stop = config, stop
        self._broker, self._store = Retry("mqtt"), Retry("influxdb")

    def run(self) -> None:
        name = self._config.mqtt.bridge_id
        with contextlib.closing(InfluxWriter(self._config.influxdb)) as writer:
            while not self._stop.is_set():
                link = Link(self._config.mqtt, f"{BRIDGES}-{name}", f"{BRIDGES}/{name}")
                try:
                    # The broker keeps the session, so it queues messages while the bridge is away.
                    with link.connected(keep_session=True):
                        self._serve(link, writer)
                except Unavailable as error:
                    self._stop.wait(self._broker.failed(str(error)))

    def _serve(self, link: Link, writer: InfluxWriter) -> None:
        for leaf in (*EVENTS, "health", "replay"):
            if (verdict := link.subscribe(topic("+", leaf))).is_failure:
                raise Unavailable(f"the broker refuses to pass on {topic('+', leaf)}: {verdict}")
        link.announce("online")
        self._broker.succeeded()
        log.info("Bridging %s to %s", self._config.mqtt.url, self._config.influxdb.url)
        while not self._stop.is_set():
            messages = link.receive(_STOP_CHECK_S)
            if messages and self._write(link, writer, messages):
                self._confirm(link, messages)
        link.announce("stopped")

    def _write(self, link: Link, writer: InfluxWriter, messages: list[MQTTMessage]) -> bool:
        """Keep trying until they are stored, or until the bridge is told to stop."""
        batch = [lines for message in messages if (lines := _lines(message))]
        offline = False
        while batch:
            try:
                writer.write(batch)
            except Unavailable as error:
                if not offline:
                    # So that nodes do not resend to a bridge that cannot store.
                    link.announce("offline")
                    offline = True
                if self._stop.wait(self._store.failed(str(error))):
                    return False
            else:
                self._store.succeeded()
                break
        if offline:
            link.announce("online")
        return True

    def _confirm(self, link: Link, messages: list[MQTTMessage]) -> None:
        """What was set aside gets a receipt too: sending it again could not help."""
        digests = defaultdict(list)
        for message in messages:
            link.acknowledge(message)
            if leaf_of(message.topic) not in RETAINED:
                digests[topic(_node_of(message), "receipts")].append(digest(bytes(message.payload)))
        link.publish(
            [
                (to, Receipt(stored=stored).model_dump_json().encode())
                for to, stored in digests.items()
            ]
        )
