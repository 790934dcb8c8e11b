"""Running shards' work on a Dask cluster.

Most work goes as tasks, which Dask queues, and repeats if a worker dies. A task takes some 20 ms
to schedule, which is several times one probe's search. So brief calls go to an actor, an object
that Dask keeps on each worker and calls directly, and become tasks only if that fails.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from irisdex.errors import GalleryError, InputError, IrisdexError, MissingExtraError

if TYPE_CHECKING:
    from distributed import Client

_WORKER_RESTART_SECONDS = 20.0
_SILENT_SECONDS = 20.0  # several heartbeats, even in a large cluster
_CHECK_SECONDS = 1.0  # how often to ask the scheduler which workers can work
_ACTOR_SECONDS = 10.0  # after some errors, an actor's answer never comes
_QUEUED_A_THREAD = 8


class Task(NamedTuple):
    """A call for the worker that keeps `shard` mapped, or for any. It may be made twice."""

    shard: int | None
    call: Callable[[], Any]


def connect(address: str, *, timeout: float = _WORKER_RESTART_SECONDS) -> Client:
    """A Dask client of the scheduler at `address`, once that has a worker. The caller closes it.

    For a ``tls://`` address, Dask's own configuration names the certificates.
    """
    distributed = _distributed()
    if not isinstance(address, str) or not address.strip():
        raise InputError(
            f"expected a scheduler's address, such as tls://HOST:8786, got {address!r}"
        )

    async def try_address() -> None:
        security = distributed.Security().get_connection_args("client")
        await (await distributed.comm.connect(address, timeout, **security)).close()

    try:
        # A client that fails to start cannot be closed, and holds up the interpreter's exit.
        with ThreadPoolExecutor(1) as thread:  # as the caller's may be running an event loop
            thread.submit(asyncio.run, try_address()).result()
        client: Client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise GalleryError(f"cannot connect to the scheduler at {address}: {error}") from error
    try:
        Workers(client, timeout).threads()
    except BaseException:
        client.close()  # type: ignore[no-untyped-call]
        raise
    return client


class Workers:
    """A client's workers. Their failures are `GalleryError`s, and never an empty answer."""

    def __init__(self, client: Client, timeout: float) -> None:
        if not isinstance(client, _distributed().Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous distributed.Client, got {client!r:.80}")
        self._client: Any = client
        self._patience = min(timeout, _WORKER_RESTART_SECONDS)
        self._threads: dict[str, int] = {}
        self._unfit: list[str] = []  # the addresses of those that are paused or silent
        self._checked = 0.0
        self._heartbeats: dict[str, tuple[float, float]] = {}  # the last, and when we saw it
        self._starting: dict[str, Any] = {}  # the future of each worker's actor
        self._actors: dict[str, Any] = {}

    def close(self) -> None:
        """Let go of the actors, since Dask does not retire a worker that has one."""
        self._starting, self._actors = {}, {}

    def threads(self, *, recent: bool = False) -> dict[str, int]:
        """How many threads each worker that can work has. Dask alone would wait for ever for one.

        If `recent`, an answer from the last second will do.
        """
        started = time.monotonic()
        if recent and (threads := self._threads) and started - self._checked < _CHECK_SECONDS:
            return threads
        with self._explaining():
            while not (threads := self._check()):
                if time.monotonic() - started > self._patience:
                    cause = ""
                    if self._unfit:
                        cause = ": all are paused by their memory limit, or silent"
                    raise GalleryError(
                        f"the cluster has had no worker for {self._patience:g} seconds{cause}"
                    )
                time.sleep(0.05)
        return threads

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[int, Any]]:
        """Each task's position and result, as they finish. Leaving early drops the rest."""
        window = _QUEUED_A_THREAD * sum(self.threads(recent=True).values())
        waiting = enumerate(tasks)
        running: dict[Any, tuple[int, Task]] = {}
        try:
            with self._explaining():
                while True:
                    for at, task in itertools.islice(waiting, window - len(running)):
                        running[self._submit(task)] = at, task
                    if not running:
                        return
                    done = self._next_done(running)
                    for future, result in zip(done, self._client.gather(done), strict=True):
                        yield running.pop(future)[0], _value(result)
        finally:
            for future in running:
                future.release()

    def run_brief(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        """Like `run`, for tasks that take about as long as scheduling them would."""
        with self._explaining():
            results = self._ask_actors(tasks)
        yield from ((at, _value(result)) for at, result in results.items())
        if left := [at for at in range(len(tasks)) if at not in results]:
            yield from ((left[n], result) for n, result in self.run(tasks[at] for at in left))

    def start(self, call: Callable[[], Any]) -> Callable[[], Any]:
        """Start `call` on any worker, and return a function that waits for its result."""
        task = Task(None, call)
        with self._explaining():
            running = {self._submit(task): (0, task)}

        def result() -> Any:
            with self._explaining():
                return _value(self._next_done(running)[0].result())

        return result

    # Which workers can work

    def _check(self) -> dict[str, int]:
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        now, heartbeats, threads = time.monotonic(), {}, {}
        for address, worker in sorted(workers.items()):
            # Silence is timed by our own clock, which need not agree with the scheduler's.
            last_beat, noticed = self._heartbeats.get(address, (None, now))
            if worker["last_seen"] != last_beat:
                noticed = now
            heartbeats[address] = worker["last_seen"], noticed
            if worker["status"] == "running" and now - noticed < _SILENT_SECONDS:
                threads[address] = worker["nthreads"]
        self._threads, self._heartbeats, self._checked = threads, heartbeats, now
        self._unfit = [address for address in workers if address not in threads]
        return threads

    def _home(self, shard: int) -> str:
        addresses = list(self.threads(recent=True))
        return addresses[shard % len(addresses)]

    # Tasks

    def _submit(self, task: Task) -> Any:
        if task.shard is not None:
            places = [self._home(task.shard)]
        else:
            places = list(self._threads) if self._unfit else []
        # Dask looks for keys in arguments, but not inside a partial.
        return self._client.submit(
            partial(_attempt, task.call),
            key=_new_key(),
            workers=places or None,
            allow_other_workers=bool(places),
        )

    def _next_done(self, running: dict[Any, tuple[int, Task]]) -> list[Any]:
        while not (done := [future for future in running if future.done()]):
            with suppress(TimeoutError), self._client.as_current():
                _distributed().wait(list(running), _CHECK_SECONDS, return_when="FIRST_COMPLETED")
                continue
            self.threads()
            if self._unfit:  # Dask leaves a task with its worker until that dies
                keys = self._client.processing()
                stuck = {key for address in self._unfit for key in keys.get(address, ())}
                for future in [future for future in running if future.key in stuck]:
                    at, task = running.pop(future)
                    running[self._submit(task)] = at, task
                    future.release()
        return done

    # Actors

    def _ask_actors(self, tasks: Sequence[Task]) -> dict[int, Any]:
        """The results, by position, of the tasks whose worker has an actor that answers."""
        positions = defaultdict(list)
        for at, task in enumerate(tasks):
            positions[self._home(task.shard or 0)].append(at)
        asked = {}
        results: dict[int, Any] = {}
        with self._client.as_current():  # which is how an actor finds its client
            for address, own in positions.items():
                with self._dropping_on_failure(address):
                    if (actor := self._actor(address)) is not None:
                        asked[address] = actor.run([tasks[at].call for at in own])
        deadline = time.monotonic() + _ACTOR_SECONDS
        for address, answer in asked.items():
            with self._dropping_on_failure(address):
                found = answer.result(max(deadline - time.monotonic(), _CHECK_SECONDS))
                results.update(zip(positions[address], found, strict=True))
        return results

    def _actor(self, address: str) -> Any:
        """A worker's actor, or None while it is starting."""
        if (starting := self._starting.get(address)) is None:
            self._starting[address] = self._client.submit(
                _Resident, key=_new_key(), workers=[address], actor=True
            )
        elif address not in self._actors and starting.done():
            self._actors[address] = starting.result()
        return self._actors.get(address)

    @contextmanager
    def _dropping_on_failure(self, address: str) -> Iterator[None]:
        try:
            yield
        except IrisdexError:
            raise
        except Exception:  # a lost actor raises errors of many kinds; a task shows any true one
            self._starting.pop(address, None)
            self._actors.pop(address, None)
            self._checked = 0.0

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


class WorkerPool(ThreadPoolExecutor):
    """Runs calls on the workers, while a thread waits for them in turn.

    Dask's own executor would hang if the workers were gone.
    """

    def __init__(self, client: Client) -> None:
        super().__init__(max_workers=1)
        self._workers = Workers(client, _WORKER_RESTART_SECONDS)

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._workers.start(partial(call, *args, **kwargs)))


class _Resident:
    """The actor on a worker."""

    async def run(self, calls: list[Callable[[], Any]]) -> list[Any]:
        return await asyncio.gather(*(asyncio.to_thread(_attempt, call) for call in calls))


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError.needing("cluster", "A sharded gallery") from error
    return distributed


def _new_key() -> str:
    return f"irisdex-{os.urandom(16).hex()}"


def _attempt(call: Callable[[], Any]) -> Any:
    """Errors go back as results, or Dask would log them, ids and all, on the worker."""
    try:
        return call()
    except IrisdexError as error:
        return error


def _value(result: Any) -> Any:
    if isinstance(result, IrisdexError):
        raise result
    return result
