"""Where workers run, on this machine or a cluster, and how many of them each device gets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

from graphnet_cli.batch.crew import UnfitWorker, Worker, employed
from graphnet_cli.batch.job import Batch, Task
from graphnet_cli.batch.slots import LocalSlot, Slot, default_jobs
from graphnet_cli.batch.turns import Turns


@dataclass(frozen=True)
class Site:
    make_slot: Callable[[], Slot]
    seats: Sequence[str]  # the device of each worker, with all devices before any comes again
    timeout: float | None
    is_local: bool = True  # on a cluster, two seats with one name are two devices
    turns: Turns = field(default_factory=Turns)

    @property
    def jobs(self) -> int:
        return len(self.seats)

    def hire(self, most: int) -> list[Worker]:
        seats = self.seats[:most]
        sharers = Counter(seats if self.is_local else set(seats))
        return [Worker(self.make_slot(), device, self.turns, sharers[device], timeout=self.timeout) for device in seats]

    def hire_one_per_device(self, most: int) -> list[Worker]:
        return self.hire(min(most, len(set(self.seats))))


@contextmanager
def open_site(task: Task, batch: Batch, say: Callable[[str], None], samples: int | None = None) -> Iterator[Site]:
    if batch.ray:
        from graphnet_cli.batch.ray_slots import connect

        with connect(batch.ray, batch.device if task.options.check == "run" else "cpu", say) as cluster:
            yield Site(
                cluster.make_slot,
                [cluster.device] * (batch.jobs or cluster.default_jobs),
                batch.timeout,
                is_local=False,
            )
    else:
        without_compilers = replace(task, compilers=(), options=replace(task.options, compiler=None))
        yield Site(LocalSlot, _local_seats(without_compilers, batch, say, samples), batch.timeout)


def _local_seats(task: Task, batch: Batch, say: Callable[[str], None], samples: int | None) -> list[str]:
    """List each worker's device. A scout tries the cards first, and ends, so that it holds no exclusive one."""
    scout = Worker(LocalSlot(), batch.device, most_devices=min(filter(None, (samples, batch.jobs)), default=None))
    with employed([scout]) as threads:
        found = threads.submit(scout.start, task).result()
        for reason in found.left_out:
            say(f"a GPU is left out: {reason}")
        devices = list(found.devices) or ["cpu"]
        jobs = batch.jobs or default_jobs(sum(name != "cpu" for name in devices))
        seats = list(islice(cycle(devices), jobs))[:samples]
        shared = [device for device, count in Counter(seats).items() if count > 1 and device != "cpu"]
        exclusive = _refusing_a_second_process(shared, task) if shared else []
    for device in exclusive:
        say(f"{found.devices[device]} admits no second process, as in exclusive-process mode, so it gets one worker")
    return [device for at, device in enumerate(seats) if at < len(devices) or device not in exclusive]


def _refusing_a_second_process(held: Sequence[str], task: Task) -> list[str]:
    """Try a second process on each card that the scout holds, since torch does not tell a card's compute mode."""
    rivals = [Worker(LocalSlot(), device) for device in held]
    with employed(rivals) as threads:
        starts = [threads.submit(rival.start, task) for rival in rivals]
        return [device for device, start in zip(held, starts, strict=True) if type(start.exception()) is UnfitWorker]
