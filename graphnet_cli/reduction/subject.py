"""What is reduced: a sample, or a sample with its original, and the row that says how it fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch.fx import Node

from graphnet_cli.results import Result
from graphnet_cli.sample.folder import MODEL
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.sample import ParsedSample, arguments_of


@dataclass(frozen=True)
class Subject:
    sample: ParsedSample
    against: ParsedSample | None = None

    @property
    def samples(self) -> list[ParsedSample]:
        """The samples, starting with the one that gives the reference values."""
        return [self.against, self.sample] if self.against else [self.sample]

    def blamed_by(self, row: Result) -> Node | None:
        if row.op == "argument":
            arguments = (node for sample in self.samples for node in arguments_of(sample.graph))
            return next((node for node in arguments if variable(node) == row.source), None)
        graphs = [sample.graph for sample in self.samples if sample.folder.path_of(MODEL) == row.file]
        nodes = [node for graph in graphs for node in graph.nodes if node.meta["location"].line == row.line]
        # A line may hold several calls. A row's source is the one call, printed afresh.
        named = [node for node in nodes if (row.source or "").startswith(f"{variable(node)} = ")]
        return next(reversed(named or nodes), None)


class Judged(NamedTuple):
    row: Result
    first_off: Node | None = None  # the first value of the original whose error is beyond the tolerance
    is_at_recorded_sizes: bool = False  # the rerun that decided, whatever `--dim` asked for


Judge = Callable[[Subject], Judged]
