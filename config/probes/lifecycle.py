"""Kills and races real interpreters that use a lease queue or an outbox, and prints what each call returned.

The judge never imports the code under proof. Its last line is HELD, or BROKEN with the promise that was not kept.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

MAX_REPLY = 1 << 16
Call = tuple[Any, ...]


class Broken(Exception):
    pass


def require(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(promise)


def serve(file: str, name: str, database: str) -> None:
    """A worker. It answers each line of calls with a line of results."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def sink(event: Any) -> None:
        with open(database + ".sink", "a", encoding="utf-8") as accepted:
            print(json.dumps(event, default=plain), file=accepted, flush=True)
            os.fsync(accepted.fileno())

    def sink_and_wait(event: Any) -> None:
        sink(event)
        print(json.dumps([event], default=plain), file=replies)
        time.sleep(60)

    def plain(value: Any) -> Any:
        return dict(value) if hasattr(value, "keys") else getattr(value, "__dict__", str(value))

    sinks = {"SINK": sink, "SINK_AND_WAIT": sink_and_wait}
    try:
        path = Path(file).resolve()
        top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        if top == path.parent and b"from ." in path.read_bytes():
            # A package needs no __init__.py.
            top = next(folder for folder in (Path("src").resolve(), Path.cwd()) if folder in path.parents)
        sys.path[0:1] = [str(top), os.getcwd()]
        module = ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
        subject = getattr(importlib.import_module(module), name)(database)
        print("[]", file=replies)
        for line in sys.stdin:
            calls = [(method, [sinks.get(str(it), it) for it in rest]) for method, *rest in json.loads(line)]
            print(json.dumps([getattr(subject, method)(*rest) for method, rest in calls], default=plain), file=replies)
    except Exception as error:
        print(json.dumps(f"{type(error).__name__}: {error}"), file=replies)


class Worker:
    def __init__(self, workers: ExitStack, arguments: list[str]) -> None:
        pipe, argv = subprocess.PIPE, [sys.executable, __file__, "serve", *arguments]
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
        workers.callback(self.kill)
        self.asked: list[Call] = [("open",)]
        self.results()

    def send(self, calls: list[Call]) -> None:
        self.asked = calls
        print(json.dumps(calls), file=self.process.stdin, flush=True)

    def results(self) -> list[Any]:
        assert self.process.stdout
        line = self.process.stdout.readline(MAX_REPLY)
        print(f"{self.process.pid}: {self.asked} -> {line.strip()[:1000]}", flush=True)
        require(line.endswith("\n"), f"{self.asked[0][0]} must return, and its process ended or flooded its answer")
        results = json.loads(line)
        require(isinstance(results, list), f"{self.asked[0][0]} must not raise, and it raised {results}")
        return list(results)

    def __call__(self, *call: Any) -> Any:
        self.send([call])
        return self.results()[0]

    def kill(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            print(f"{self.process.pid}: SIGKILL", flush=True)
        self.process.wait()


Start = Callable[[], Worker]


def size(found: Any) -> int:
    return found if isinstance(found, int) else len(found)


def job_of(lease: Any) -> str:
    require(isinstance(lease, Mapping) and "token" in lease, "claim must return a job that is ready, with its token")
    return str(lease.get("id", lease.get("job_id")))


def together(workers: list[Worker], calls: list[Call]) -> list[list[Any]]:
    """Every worker is idle at its pipe, which makes a barrier."""
    for worker in workers:
        worker.send(calls)
    return [worker.results() for worker in workers]


def queue_survives(start: Start, _: str) -> None:
    # The holder and its heir then make the same calls, so any count that they keep in memory comes out the same.
    producer, holder = start(), start()
    require(all(producer("enqueue", job, "work") is True for job in "ab"), "enqueue must return True for a new job")
    producer.kill()
    old = {job_of(lease): lease["token"] for lease in [holder("claim", 100, 10) for _ in "ab"]}
    require(set(old) == {"a", "b"}, "a job that is leased must not be claimed again")
    holder.kill()

    heir = start()
    new = {job_of(lease): lease["token"] for lease in [heir("claim", 110, 10) for _ in "ab"]}
    require(set(new) == set(old), "each job of a killed holder must be claimable at its deadline")
    for job, token in old.items():
        require(new[job] != token, "a job that is claimed again after a kill must get a new token")
        require(heir("ack", job, token, 111) is False, "a killed holder's token must not ack")
        require(heir("nack", job, token, 111) is False, "a killed holder's token must not nack")
    heir.kill()

    last = start()
    require(last("claim", 111, 10) is None, "a lease must outlive its holder until its deadline")
    require(size(last("pending")) == 2, "a job must be pending until it is acknowledged")
    require(last("ack", "a", new["a"], 112) is True, "a current token must ack")
    require(last("nack", "b", new["b"], 112) is True, "a current token must nack")
    again = last("claim", 900, 10)
    require(job_of(again) == "b" and last("ack", "b", again["token"], 901) is True, "a job that is nacked must return")
    require(size(last("pending")) == 0 and last("claim", 999, 10) is None, "an acknowledged job must be gone")


def queue_is_atomic(workers: list[Worker]) -> None:
    accepted = together(workers, [("enqueue", f"job{number}", "work") for number in range(12)])
    require(all(job.count(True) == 1 for job in zip(*accepted)), "each job must be accepted exactly once")
    leases = [lease for own in together(workers, [("claim", 100, 10)] * 4) for lease in own]
    require(len({job_of(lease) for lease in leases}) == 12, "claims under contention must lease each job once")
    require(len({str(lease["token"]) for lease in leases}) == 12, "each lease must have a token of its own")


def outbox_survives(start: Start, database: str) -> None:
    publisher = start()
    for number in "12":
        require(publisher("create_order", f"o{number}", 100, f"k{number}") is True, "a new order must return True")
    events = {event["event_id"] for event in publisher("pending")}
    require(len(events) == 2, "each order must have one pending event")
    accepted = publisher("publish", "SINK_AND_WAIT")
    require(isinstance(accepted, Mapping), "publish must give each pending event to the sink")
    publisher.kill()

    heir = start()
    still = {event["event_id"] for event in heir("pending")}
    require(still == events, "an event must stay pending, under its event_id, if its publisher is killed in the sink")
    heir("publish", "SINK")
    again = {json.loads(line)["event_id"] for line in Path(database + ".sink").read_text().splitlines()[1:]}
    require(again == events, "each pending event must be delivered at least once after a kill")
    heir.kill()

    last = start()
    require(size(last("pending")) == 0 and size(last("orders")) == 2, "orders and deliveries must be kept")
    require(last("create_order", "o1", 100, "k1") is False, "an order that is repeated must return False")


def outbox_is_atomic(workers: list[Worker]) -> None:
    created = together(workers, [("create_order", f"o{number}", 100, f"k{number}") for number in range(6)])
    require(all(order.count(True) == 1 for order in zip(*created)), "each order must be committed exactly once")
    views = together(workers, [("orders",), ("pending",)])
    require(all(view == views[0] for view in views), "every process must see the same orders and events")
    require([size(part) for part in views[0]] == [6, 6], "six orders must leave six orders and six events")


def judge(family: str, file: str, name: str, contention: str) -> None:
    survives, is_atomic = (
        (queue_survives, queue_is_atomic) if family == "queue" else (outbox_survives, outbox_is_atomic)
    )
    with tempfile.TemporaryDirectory() as folder, ExitStack() as workers:
        first, second = (os.path.join(folder, database) for database in ("first.db", "second.db"))
        survives(lambda: Worker(workers, [file, name, first]), first)
        if contention == "true":
            is_atomic([Worker(workers, [file, name, second]) for _ in range(3)])


if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    try:
        judge(*sys.argv[1:])
        print("HELD")
    except Broken as broken:
        sys.exit(f"BROKEN {broken}")
    except (KeyError, TypeError) as error:
        sys.exit(f"BROKEN each call must return what its signature says ({error!r})")
