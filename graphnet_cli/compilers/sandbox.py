"""The process in which a compiler runs. Only this one imports the backend, so no reference can be touched by it."""

import faulthandler
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil
import torch

from graphnet_cli.compilers.causes import QUOTED_OUTPUT, CompilerCrash, with_what_it_printed
from graphnet_cli.compilers.server import Server
from graphnet_cli.diagnostics import UsageError, describe_exit
from graphnet_cli.run.results import Unreadable
from graphnet_cli.torch_private.compiling import PRELOADED

_MOST_GROWTH = 2**30  # bytes. A process that has kept more than this is replaced before the next sample
# The reaper waits for its input to close, which happens even if the process that started it is killed outright.
_REAPER = 'read line; kill -9 "-$0" "$0"; rm -rf "$1"'


class Sandbox:
    """Calls the methods of a `Server` in another process. `timeout` holds for each call, and for the import."""

    def __init__(self, compiler: str, device: str, sharers: int = 1, timeout: float | None = None) -> None:
        self.compiler, self.device, self.sharers, self.timeout = compiler, device, sharers, timeout
        self.reaper: subprocess.Popen[bytes] | None = None
        self.version, self.digest, self.is_for_debugging = "", "", False

    def start(self) -> None:
        """Import the backend in a new process, unless the last one is still fit. Raises `UsageError`."""
        if self.reaper:
            with suppress(CompilerCrash):
                if self.call("clear") < self.memory + _MOST_GROWTH:
                    return
        self.stop()
        self._fork()
        try:
            self.version, self.digest, self.is_for_debugging = self.call(
                "load", self.compiler, self.device, self.sharers
            )
            self.memory: int = self.call("clear")
        except CompilerCrash as crash:
            raise UsageError(f"--compiler {self.compiler} cannot be imported: {crash.message}") from crash

    def call(self, method: str, *args: Any) -> Any:
        """Call a method of the server. Raises `CompilerCrash` if the compiler raises, hangs or ends the process."""
        _leave(args, self.folder)
        is_in_time, is_answered = True, False
        with suppress(EOFError, ConnectionError):
            self.pipe.send(method)
            is_in_time = bool(wait([self.pipe, self.process.sentinel], self.timeout))
            is_answered = self.pipe.poll() and self.pipe.recv_bytes() == b"done"
        printed = self.output.read()
        # GitHub Actions obeys `::name::` at the start of a line, and `##[name]` anywhere in one.
        sys.stderr.writelines(f"| {line}\n" for line in re.sub(r"##(?=\[)", r"##\\", printed).splitlines())
        if not is_answered:
            self.process.join(0 if not is_in_time else 1)
            stack = (self.folder / "stack").read_text(errors="replace")
            last_words = printed[-QUOTED_OUTPUT:] + stack[:QUOTED_OUTPUT]  # a process that died leaves no traceback
            self.stop()
            ended = f"the compiler ends its process, which {describe_exit(self.process.exitcode or 0)}"
            what = ended if is_in_time else f"the compiler hangs, or is slow: no result within {self.timeout:g} s"
            raise CompilerCrash(what, what, last_words or None)
        # Only plain data is read back, since unpickling an object of the backend's would import it here.
        kind, answer = _take(self.folder, is_trusted=False)
        if kind != "value":
            raise with_what_it_printed(CompilerCrash(*answer), printed) if kind == "crash" else UsageError(answer)
        return answer

    def stop(self) -> None:
        """End the process with all that it has started, and remove its temporary folder."""
        if reaper := self.reaper:
            with suppress(psutil.Error):  # a helper may have left the process group that the reaper kills
                for helper in psutil.Process(self.process.pid).children(recursive=True):
                    helper.kill()
            self.reaper = None
            reaper.communicate()
            self.process.join()
            self.output.close()

    def _fork(self) -> None:
        multiprocessing.current_process().daemon = False  # or a pool's worker could start no process
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, *PRELOADED])  # so a new process only has to import the backend
        self.folder, (self.pipe, theirs) = Path(tempfile.mkdtemp(prefix="graphnet-")), context.Pipe()
        (self.folder / "stack").touch()
        self.output = (self.folder / "output").open("w+", errors="replace")
        self.process = context.Process(target=_serve, args=(theirs, self.folder), daemon=True)
        self.process.start()
        theirs.close()
        command = ["sh", "-c", _REAPER, str(self.process.pid), str(self.folder)]
        self.reaper = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, process_group=0)


def _serve(pipe: Connection, folder: Path) -> None:
    os.setpgid(0, 0)
    output = os.open(folder / "output", os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    faulthandler.enable(os.open(folder / "stack", os.O_WRONLY), all_threads=False)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start and stop
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
    # Compilers build and tune in processes of their own, which they start as they would in a user's script.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)
    server = Server()
    with suppress(EOFError, ConnectionError):
        while method := pipe.recv():
            _leave(server.answer(method, *_take(folder, is_trusted=True)), folder)
            sys.stdout.flush()
            pipe.send_bytes(b"done")


def _leave(message: Any, folder: Path) -> None:
    torch.save(message, folder / "message")


def _take(folder: Path, is_trusted: bool) -> Any:
    """Read the other process's message. Its tensors are mapped from the file, so they take no further memory."""
    with torch.serialization.safe_globals([Unreadable]):
        message = torch.load(folder / "message", weights_only=not is_trusted, mmap=True)
    (folder / "message").unlink()
    return message
