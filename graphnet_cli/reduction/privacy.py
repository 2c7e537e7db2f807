"""Which values of a graph stem from a user's real tensors, and so may be private."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.fx import Node

from graphnet_cli.graph.flow import sources
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.ops.calls import TensorType, leaves
from graphnet_cli.sample.model_printer import variable
from graphnet_cli.sample.records import Record
from graphnet_cli.sample.sample import ParsedSample, arguments_of, is_size
from graphnet_cli.sample.statistics import has_content

_READS_ELEMENTS = ("item", "tolist")


@dataclass(frozen=True)
class RealValues:
    """The arguments and numbers of a part that stem from real tensors of the whole sample."""

    arguments: frozenset[str]
    numbers: tuple[str, ...] = ()  # the variables that were read out of a tensor, and now stand in model.py as literals


def spells_out_content(record: Record) -> bool:
    """Tell whether a record lists values that may be private. Masks, positions and 0-dim settings are not."""
    data = record.data
    return bool(data and record.shape) and has_content(record.name, torch.tensor(data).view(record.shape))


def real_arguments(sample: ParsedSample) -> list[Node]:
    """List the arguments that are not drawn: all if values are stored, and else those that the meta files spell out."""
    tensors = (node for node in arguments_of(sample.graph) if not is_size(node))
    return [node for node in tensors if sample.values or spells_out_content(sample.records[variable(node)])]


def computed_from(typed: TypedGraph, arguments: Iterable[Node]) -> set[Node]:
    """Return `arguments` with each value that reveals anything of their elements. A size or a dtype does not."""

    def is_tensor(node: Node) -> bool:
        return any(type(leaf) is TensorType for leaf in leaves(typed.calls[node].result))

    found = set(arguments)
    for node, writes in sources(typed).items():
        call, read = typed.calls[node], found.intersection((*node.all_input_nodes, *writes))
        reads_elements = is_tensor(node) or call.written or call.name in _READS_ELEMENTS
        if read and (reads_elements or not all(map(is_tensor, read))):
            found.add(node)
    return found
