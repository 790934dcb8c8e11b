"""What all requests share."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Request

from irisdex.registrar import Registrar
from irisdex.service.monitoring import Metrics
from irisdex.service.pages.sessions import Sessions
from irisdex.service.settings import ServiceSettings
from irisdex.service.tokens import Holder, Tokens


class Service:
    def __init__(self, registrar: Registrar, tokens: Tokens, settings: ServiceSettings) -> None:
        self.registrar, self.tokens, self.settings = registrar, tokens, settings
        self.gallery, self.ledger = registrar.gallery, registrar.ledger
        self.sessions = Sessions(tokens, settings.encrypted)
        #: The requests under way, and the bytes of their bodies. Only the event loop changes them.
        self.waiting = self.waiting_bytes = 0
        self.metrics = Metrics(registrar, lambda: self.waiting)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


# These are asynchronous so that FastAPI does not hand each to a thread.
async def _service(request: Request) -> Service:
    return service_of(request)


async def _caller(request: Request) -> Holder:
    caller: Holder = request.state.caller
    return caller


Served = Annotated[Service, Depends(_service)]
Caller = Annotated[Holder, Depends(_caller)]
