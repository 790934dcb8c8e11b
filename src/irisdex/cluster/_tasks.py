"""Running shards' work on Dask, which schedules it, moves it and repeats it if a worker dies."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from irisdex.errors import GalleryError, InputError, IrisdexError, MissingExtraError

if TYPE_CHECKING:
    from distributed import Client

_WORKER_RESTART_SECONDS = 20.0
_QUEUED_A_THREAD = 8


class Task(NamedTuple):
    """A call for the worker that keeps `shard` mapped. It gets `shared`, unless that is None."""

    shard: int
    call: Callable[..., Any]
    shared: object = None


def connect(address: str, *, timeout: float = _WORKER_RESTART_SECONDS) -> Client:
    """A Dask client of the scheduler at `address`, once that has a worker. The caller closes it.

    For a ``tls://`` address, Dask's own configuration names the certificates.
    """
    distributed = _distributed()
    if not isinstance(address, str) or not address.strip():
        raise InputError(
            f"expected a scheduler's address, such as tls://HOST:8786, got {address!r}"
        )
    # A client that failed to start must be closed too, or it holds up the interpreter's exit.
    client = distributed.Client.__new__(distributed.Client)
    with ExitStack() as on_failure:
        on_failure.callback(client.close)
        try:
            client.__init__(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise GalleryError(f"cannot connect to the scheduler at {address}: {error}") from error
        Workers(client, timeout).threads()
        on_failure.pop_all()
    return cast("Client", client)


class Workers:
    """A client's workers. Their failures are `GalleryError`s, and never an empty answer."""

    def __init__(self, client: Client, timeout: float) -> None:
        if not isinstance(client, _distributed().Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous distributed.Client, got {client!r:.80}")
        self._client: Any = client
        self._patience = min(timeout, _WORKER_RESTART_SECONDS)

    def threads(self) -> dict[str, int]:
        """How many threads each worker has. Dask alone would wait for a worker for ever."""
        deadline = time.monotonic() + self._patience
        with self._explaining():
            while not (threads := self._client.nthreads()):
                if time.monotonic() > deadline:
                    raise GalleryError(
                        f"the cluster has had no worker for {self._patience:g} seconds"
                    )
                time.sleep(0.05)
        return dict(sorted(threads.items()))

    def run(
        self, tasks: Iterable[Task], threads: dict[str, int] | None = None
    ) -> Iterator[tuple[int, Any]]:
        """Each task's position and result, as they finish. Leaving early drops the rest."""
        threads = threads or self.threads()
        addresses, window = list(threads), _QUEUED_A_THREAD * sum(threads.values())
        waiting = enumerate(tasks)
        running: dict[Any, int] = {}
        sent: object = None
        inputs: list[Any] = []
        try:
            with self._explaining():
                while True:
                    for at, (shard, call, shared) in itertools.islice(
                        waiting, window - len(running)
                    ):
                        home = addresses[shard % len(addresses)]
                        if shared is not sent:
                            # Unlike scattered data, a task's result outlives its worker.
                            inputs = (
                                []
                                if shared is None
                                else [self.submit(partial(_same, shared), home)]
                            )
                            sent = shared
                        running[self.submit(call, home, *inputs)] = at
                    if not running:
                        return
                    done = self._next_done(running)
                    for future, result in zip(done, self._client.gather(done), strict=True):
                        yield running.pop(future), _value(result)
        finally:
            for future in running:
                future.release()

    def submit(self, call: Callable[..., Any], home: str | None, *inputs: Any) -> Any:
        """A Dask future of `call`, run by the worker `home` for as long as that lives."""
        # Dask looks for keys in arguments, but not inside a partial.
        return self._client.submit(
            partial(_attempt, call),
            *inputs,
            key=f"irisdex-{os.urandom(16).hex()}",
            workers=home and [home],
            allow_other_workers=home is not None,
        )

    def result(self, future: Any) -> Any:
        with self._explaining():
            return _value(self._next_done([future])[0].result())

    def _next_done(self, running: Iterable[Any]) -> list[Any]:
        while not (done := [future for future in running if future.done()]):
            with suppress(TimeoutError), self._client.as_current():
                _distributed().wait(list(running), timeout=1, return_when="FIRST_COMPLETED")
                continue
            self.threads()
        return done

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        if self._client.status != "running":
            raise GalleryError(
                f"the cluster cannot be reached: its client is {self._client.status}"
            )
        try:
            yield
        except _distributed().KilledWorker as error:
            raise GalleryError(
                "several workers in turn died on one task, perhaps for lack of memory"
            ) from error
        except (OSError, CancelledError, _distributed().client.ClosedClientError) as error:
            raise GalleryError(f"the cluster cannot be reached: {error!r}") from error


class ReadingExecutor(Executor):
    """As much of an executor as `sources.read` uses. Dask's own hangs if the workers are gone."""

    def __init__(self, client: Client) -> None:
        self._workers = Workers(client, _WORKER_RESTART_SECONDS)

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        pending = self._workers.submit(partial(call, *args, **kwargs), None)
        return _Awaited(partial(self._workers.result, pending))


class _Awaited(Future[Any]):
    def __init__(self, wait: Callable[[], Any]) -> None:
        super().__init__()
        self._wait = wait

    def result(self, timeout: float | None = None) -> Any:
        return self._wait()


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError.needing("cluster", "A sharded gallery") from error
    return distributed


def _attempt(call: Callable[..., Any], *inputs: Any) -> Any:
    """Errors go back as results, or Dask would log them, ids and all, on the worker."""
    try:
        return call(*inputs)
    except IrisdexError as error:
        return error


def _value(result: Any) -> Any:
    if isinstance(result, IrisdexError):
        raise result
    return result


def _same(value: object) -> object:
    return value
