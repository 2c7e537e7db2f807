"""Cards emulated in real worker processes, which compute on the CPU.

As a driver does, a card lets a process in at its first kernel, and an exclusive one is held until that process ends.
"""

import fcntl
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from graphnet_cli.batch import slots, worker
from graphnet_cli.run import cards as real_cards
from graphnet_cli.run import memory

BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@dataclass(frozen=True)
class Card:
    capability: tuple[int, int] = (8, 0)
    is_exclusive: bool = False
    error: str | None = None  # of any kernel
    memory: int = 10**10


def lock_of(index):
    """Raises `BlockingIOError` if another process has it."""
    file = os.open(f"card{index}.lock", os.O_CREAT | os.O_RDWR)
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return file


def start_worker_with(cards):
    """A sample named `greedy` runs out of memory with less than a whole card, and `endless` on any."""
    slots.start_worker()
    share, on_device = [1.0], worker._on_device

    @cache
    def launch_a_kernel(index):
        if cards[index].error:
            raise RuntimeError(cards[index].error)
        try:
            return cards[index].is_exclusive and lock_of(index)
        except BlockingIOError:
            raise RuntimeError(BUSY) from None

    def on_the_cpu(work, job, device):
        def hungry(job, cpu):
            launch_a_kernel(torch.device(device).index)
            if job.name == "endless" or (job.name == "greedy" and share[0] < 1):
                raise torch.OutOfMemoryError("CUDA out of memory")
            return work(job, cpu)

        with Path("attempts").open("a") as attempts:
            print(job.name, share[0], file=attempts)
        return [replace(each, result=replace(each.result, device=device)) for each in on_device(hungry, job, "cpu")]

    torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: len(cards)
    torch.cuda.get_device_name, torch.cuda.get_arch_list = lambda index: "Card", lambda: ["sm_75", "sm_100a"]
    torch.cuda.get_device_capability = lambda index: cards[index].capability
    torch.cuda.set_device = lambda device: launch_a_kernel(device.index)
    torch.cuda.set_per_process_memory_fraction = lambda fraction, device: share.insert(0, fraction)
    memory.capacity, memory._share_of = lambda device: cards[0].memory * share[0], lambda device: share[0]
    real_cards.launch_a_kernel, worker._on_device = launch_a_kernel, on_the_cpu
