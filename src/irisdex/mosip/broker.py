"""One connection to ActiveMQ over STOMP, as asyncio sees it."""

from __future__ import annotations

import asyncio
import itertools
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import stomp
from stomp.exception import StompException

from irisdex.errors import IrisdexError
from irisdex.mosip.settings import BrokerSettings

#: How many unacknowledged messages the broker hands over.
PREFETCH = 256

_CONNECT_SECONDS = 10
# We hear from the broker every 5 seconds, and give up after three silences. ActiveMQ allows a
# heartbeat no lateness at all, so it is promised one in 30 seconds and sent a frame every 2.
# That is also how stomp.py comes to notice that a TLS connection has ended.
_HEARTBEATS, _SILENCES, _KEEP_ALIVE_SECONDS = (30_000, 5_000), 3, 2


class LinkError(IrisdexError):
    """The connection could not be made, or has ended."""


class RefusedError(LinkError):
    """The broker has answered with an error."""


class Delivery(NamedTuple):
    """A message. Its `message_id` is the same whenever it is delivered again."""

    message_id: str
    ack_id: str
    body: bytes
    is_bytes: bool  # JMS has text and bytes messages, and a reply is of its request's kind


class Link:
    """Calls `on_delivery` for each message, in order, from `open` until the link has `ended`."""

    def __init__(self, settings: BrokerSettings, on_delivery: Callable[[Delivery], None]) -> None:
        self._settings, self._on_delivery = settings, on_delivery
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[LinkError] = self._loop.create_future()
        self._awaited: dict[str, asyncio.Future[None]] = {}
        self._numbers = itertools.count()
        self._keeping_alive: asyncio.Task[None] | None = None
        address = settings.host, settings.port
        self._stomp = stomp.Connection12(
            [address],
            try_loopback_connect=False,
            reconnect_attempts_max=1,
            timeout=_CONNECT_SECONDS,
            heartbeats=_HEARTBEATS,
            heart_beat_receive_scale=_SILENCES,
            auto_decode=False,
            auto_content_length=False,
        )
        if settings.tls:
            self._stomp.set_ssl([address], cert_file=settings.certificate, ca_certs=settings.ca)
        self._stomp.set_listener("irisdex", self)

    async def open(self) -> None:
        def connect() -> None:
            login = self._settings.login
            self._stomp.connect(*((login.name, login.password) if login else ()))

        def subscribe() -> None:
            # Or each transaction's last frames would wait 40 ms for the first to be confirmed.
            self._stomp.transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # With an exclusive consumer, a second adapter stands by and cannot upset the order.
            headers = {"activemq.prefetchSize": PREFETCH, "activemq.exclusive": "true"}
            queue = destination(self._settings.inbound)
            self._stomp.subscribe(queue, "requests", "client-individual", headers, receipt="queue")

        try:
            async with asyncio.timeout(3 * _CONNECT_SECONDS):
                await self._exchange(connect, ["connected"])
                await self._exchange(subscribe, ["queue"])
        except TimeoutError:
            raise LinkError("it does not answer in STOMP") from None
        self._keeping_alive = asyncio.create_task(self._keep_alive())

    async def settle(self, replies: Sequence[tuple[Delivery, bytes]], ack: bool = True) -> None:
        """Send replies and acknowledge their requests, in one transaction: both or neither."""
        transaction = str(next(self._numbers))
        receipts = [f"{transaction}-{at}" for at in range(len(replies))]

        def send() -> None:
            self._stomp.begin(transaction)
            queue = destination(self._settings.outbound)
            for (delivery, body), receipt in zip(replies, receipts, strict=True):
                headers = {"transaction": transaction, "persistent": "true", "receipt": receipt}
                if delivery.is_bytes:
                    headers["content-length"] = str(len(body))
                self._stomp.send(queue, body, headers=headers)

        def commit() -> None:
            for delivery, _ in replies if ack else ():
                self._stomp.ack(delivery.ack_id, transaction)
            self._stomp.commit(transaction, receipt=transaction)

        # Two steps, as ActiveMQ would commit the rest of a transaction whose reply it has refused.
        await self._exchange(send, receipts)
        await self._exchange(commit, [transaction])

    async def reject(self, delivery: Delivery) -> None:
        """Have the broker move a message to its dead letter queue."""
        receipt = str(next(self._numbers))
        await self._exchange(lambda: self._stomp.nack(delivery.ack_id, receipt=receipt), [receipt])

    async def close(self) -> None:
        """What is not acknowledged goes back to the queue."""
        self._end(LinkError("the link is closed"))
        if self._keeping_alive:
            self._keeping_alive.cancel()
        self._stomp.remove_listener("irisdex")
        await asyncio.to_thread(self._stomp.transport.disconnect_socket)

    def require_open(self) -> None:
        if self.ended.done():
            raise self.ended.result()

    async def _exchange(self, send: Callable[[], None], receipts: Sequence[str]) -> None:
        """Send some frames, and wait until the broker has confirmed them."""
        self.require_open()
        futures = {receipt: self._loop.create_future() for receipt in receipts}
        self._awaited |= futures
        try:
            await asyncio.to_thread(send)
        except (StompException, OSError, AttributeError):  # the last, if its socket has just gone
            self._end(LinkError("it cannot be reached"))
        for future in futures.values():
            if not future.done():
                either: list[asyncio.Future[Any]] = [future, self.ended]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not future.done():
                self.require_open()

    async def _keep_alive(self) -> None:
        with suppress(LinkError):
            while True:
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                await self.settle([])

    def _confirm(self, receipt: str) -> None:
        if future := self._awaited.pop(receipt, None):
            future.set_result(None)

    def _deliver(self, delivery: Delivery) -> None:
        if not self.ended.done():
            self._on_delivery(delivery)

    def _end(self, error: LinkError) -> None:
        if not self.ended.done():
            self.ended.set_result(error)

    # stomp.py calls these from its own thread.

    def on_connected(self, frame: Any) -> None:
        self._loop.call_soon_threadsafe(self._confirm, "connected")

    def on_receipt(self, frame: Any) -> None:
        self._loop.call_soon_threadsafe(self._confirm, frame.headers["receipt-id"])

    def on_message(self, frame: Any) -> None:
        headers = frame.headers
        is_bytes = "content-length" in headers
        delivery = Delivery(headers["message-id"], headers["ack"], frame.body, is_bytes)
        self._loop.call_soon_threadsafe(self._deliver, delivery)

    def on_error(self, frame: Any) -> None:
        error = RefusedError(f"it says {frame.headers.get('message')!r:.300}")
        self._loop.call_soon_threadsafe(self._end, error)

    def on_disconnected(self) -> None:
        self._loop.call_soon_threadsafe(self._end, LinkError("the connection has ended"))

    on_heartbeat_timeout = on_disconnected


def destination(queue: str) -> str:
    return f"/queue/{queue.removeprefix('/queue/')}"
