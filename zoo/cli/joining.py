"""Join the other processes through `jax.distributed`, and stop when one of them does."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import jax
from jax._src.distributed import global_state  # JAX has no public name for its client

from movezoo.cli.processes import Place
from movezoo.inference.execution.processes import Team
from movezoo.inference.progress import announce
from movezoo.models.parts.errors import InputError
from movezoo.reading.overview import printable

WAIT, SILENCE = 300, 30
"""Seconds for all to arrive, and seconds without a heartbeat after which a process is lost."""

_SETTINGS = {
    "jax_cpu_collectives_implementation": None,  # gloo would listen on an address of its own choice
    "jax_enable_preemption_service": False,  # it would swallow SIGTERM
    "jax_enable_recoverability": True,  # or JAX aborts the survivors, with a C++ stack trace
    "jax_logging_level": "CRITICAL",
}
_LOST = "Process {} has stopped or cannot be reached, so this one stops too. Nothing was written."
_SIZE, _TROUBLE = "movezoo/size", "movezoo/trouble"
_last_word = threading.Lock()


@contextmanager
def joined(place: Place) -> Iterator[Team]:
    """The team, while all of it lives. If a process is lost, this one exits with a message."""
    if place.rank == 0:
        _check_free(place.coordinator)
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler waits for JAX
    team, leaving, trouble = _connect(place), threading.Event(), ""
    watches = [threading.Thread(target=each, args=(team, leaving)) for each in (_roll_call, _ping)]
    for watch in watches:
        watch.start()
    try:
        if team.size != place.processes:
            raise InputError(
                f"--processes is {team.size} for process 0 and {place.processes} for process "
                f"{team.rank}. Give each the same."
            )
        with _needing_the_coordinator():
            jax.devices()  # each process waits here for the others'
        yield team
    except BaseException as error:
        trouble = str(error) if isinstance(error, InputError) else f"It met {error!r}."
        raise
    finally:
        leaving.set()
        with _needing_the_coordinator():
            if team.rank == 0:
                team.dismiss(trouble)
            elif trouble:
                told = f"Process {team.rank} stopped. {trouble}"
                team.client.key_value_set(f"{_TROUBLE}/{team.rank}", told)
            for watch in watches:
                watch.join()
            jax.distributed.shutdown()
        signal.signal(signal.SIGINT, interrupt)


def _connect(place: Place) -> Team:
    for name, value in _SETTINGS.items():
        jax.config.update(name, value)
    announce(f"Process {place.rank} of {place.processes} is waiting at {place.coordinator}")
    late = (
        f"The {place.processes} processes did not all meet at {place.coordinator} within {WAIT} "
        "seconds. Check that each has started, with a --rank of its own and the same --coordinator "
        "and --processes, and that no firewall or proxy is in the way."
    )
    # JAX aborts at its own time limit, or if rank 0 gives up first.
    alarm = threading.Timer(WAIT * (1.0 if place.rank else 1.1), _stop, [late])
    alarm.start()
    try:
        jax.distributed.initialize(
            *place,
            coordinator_bind_address=place.coordinator,
            cluster_detection_method="deactivate",
            initialization_timeout=2 * WAIT,
            heartbeat_timeout_seconds=SILENCE,
        )
    finally:
        alarm.cancel()
    client: Any = global_state.client
    with _needing_the_coordinator():  # roll calls hang unless all go by one size
        if place.rank == 0:
            client.key_value_set(_SIZE, str(place.processes))
        return Team(place.rank, int(client.blocking_key_value_get(_SIZE, 1000 * WAIT)), client)


def _check_free(coordinator: str) -> None:
    """JAX crashes on an address that is not this machine's, and shares a port that it holds."""
    host, _, port = coordinator.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Rank 0 cannot listen at {coordinator} ({cause}). Give --coordinator an "
            "address of rank 0's machine, and a free port."
        ) from error


def _roll_call(team: Team, leaving: threading.Event) -> None:
    """All take part in each roll call. Rank 0 holds the coordinator, so it leaves last."""
    everyone, first = range(team.size), None
    with _needing_the_coordinator():
        while not (team.rank and leaving.is_set()):
            live = team.client.get_live_nodes(everyone)  # a restart changes a rank's value
            first = first or live
            absent = [rank for rank in everyone if live.get(rank, "gone") != first.get(rank)]
            # One that leaves is absent before it has its answer, and JAX aborts it if none comes.
            time.sleep(1 if absent else 0.25)
            if team.rank == 0 and absent and not leaving.is_set():
                for _, told in team.client.key_value_dir_get(_TROUBLE):
                    _stop(told, status=2)
                _stop(_LOST.format(absent[0]))
            if len(absent) == team.size - 1 and team.rank == 0:
                return


def _ping(team: Team, leaving: threading.Event) -> None:
    """If rank 0's machine falls silent, stop before JAX aborts, at half of `SILENCE` or later."""
    with _needing_the_coordinator():
        while team.rank and not leaving.wait(SILENCE / 20):
            team.client.blocking_key_value_get(_SIZE, 400 * SILENCE)  # in milliseconds


@contextmanager
def _needing_the_coordinator() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        _stop(_LOST.format(0))


def _stop(message: str, status: int = 1) -> NoReturn:
    """End the process from any thread. Its main one may be deep in compiled code."""
    with _last_word:
        print("movezoo:", printable(message), file=sys.stderr, flush=True)
        os._exit(status)
