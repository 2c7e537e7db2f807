"""The parent's side of `graphnet reduce`. The search has a process of its own, since no signal can stop a kernel."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

from graphnet_cli.batch.reduce_job import Draft, ReduceJob, SearchProgress
from graphnet_cli.batch.slots import call_worker, fork_server, start_worker
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError, describe_exit
from graphnet_cli.explanation import Reduction
from graphnet_cli.files.disk import writing
from graphnet_cli.reduction import destination
from graphnet_cli.sample.folder import STATE_FOLDER


class ReduceProcess:
    def __init__(self, job: ReduceJob, scratch: Path) -> None:
        self.job, self.scratch = job, scratch
        self.best: Draft | None = None

    def search(self, show: Callable[[str, int], None], timeout: float) -> None:
        """Run the search, and keep its `best` result however it ends. Raises `TimeoutError` if time runs out."""
        context = fork_server()
        ours, theirs = context.Pipe()
        process = context.Process(target=_search, args=(self.job, self.scratch, theirs), daemon=True)
        try:
            process.start()
            theirs.close()
            ours.recv()  # it has warmed up, and those seconds are not the search's
            self._follow(ours, show, time.monotonic() + timeout)
        except (EOFError, ConnectionError) as problem:
            process.join()
            raise SampleError(Finding(Code.WORKER_DIED, f"the search {describe_exit(process.exitcode)}")) from problem
        finally:
            if process.pid:
                process.kill()
                process.join()
            ours.close()

    def write(self) -> Reduction | None:
        """Write the best result. Return None if the search ended before it had seen the sample fail."""
        if not self.best:
            return None
        destination.require_free(self.job.out, ())  # again, since the search may have taken minutes
        destination.write(self.job.out, self.best.sample, self.best.original)
        return self.best.reduction

    def _follow(self, pipe: Connection, show: Callable[[str, int], None], deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0 and pipe.poll(left):
            match pipe.recv():
                case SearchProgress(code, calls, better):
                    self._keep(better or self.best)
                    show(code, calls)
                case Draft() as last:
                    return self._keep(last)
                case problem:
                    raise problem
        raise TimeoutError

    def _keep(self, draft: Draft | None) -> None:
        earlier, self.best = self.best, draft
        for file in earlier.files_on_disk - draft.files_on_disk if earlier and draft else ():
            if file.is_relative_to(self.scratch):
                file.unlink()


@contextmanager
def scratch_beside(out: Path) -> Iterator[Path]:
    """Make a folder for stored values, which may be too large and too private for the system's temporary one."""
    parent = next((folder for folder in out.resolve().parents if folder.exists()), out.resolve())
    with writing(out):
        scratch = TemporaryDirectory(prefix=f"{STATE_FOLDER}-", dir=parent)
    with scratch as folder:
        yield Path(folder)


def _search(job: ReduceJob, scratch: Path, pipe: Connection) -> None:
    from graphnet_cli.batch.reducing import Reducer  # here, since it imports torch

    start_worker()
    with suppress(ConnectionError, EOFError):  # the parent has gone
        try:
            pipe.send(call_worker("warm_up"))
            pipe.send(Reducer(job, scratch, pipe).search())
        except (UsageError, SampleError) as problem:
            pipe.send(problem)
        except Exception:
            pipe.send(RuntimeError(f"in the search:\n{traceback.format_exc()}"))
