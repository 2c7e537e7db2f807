"""Keep a part's sizes symbolic, so that a fault of `--dynamic` can be reduced. Two sizes show what follows a symbol."""

from typing import Any

from torch.fx import Graph, Node

from graphnet_cli.inputs.typed_sample import TypedSample, resize
from graphnet_cli.ops.calls import TensorType
from graphnet_cli.torch_private.nodes import append_node


class PartSymbols:
    """Each size that varies gets a symbol, and sizes that vary alike share it. A static sample has none."""

    def __init__(self, sample: TypedSample, is_dynamic: bool) -> None:
        examples = sample.sample.constraints.examples if is_dynamic else {}
        tries = ({name: size * factor + step for name, size in examples.items()} for factor, step in ((2, 0), (1, 1)))
        other = next((found for dims in tries if (found := resize(sample, dims)[0]) is not sample), sample)
        self.calls = sample.typed.calls, other.typed.calls
        self.names = {(examples[name], size): name for name, size in other.dims.items()}

    @property
    def examples(self) -> dict[str, int]:
        return {name: size for (size, _), name in self.names.items()}

    def spelled(self, node: Node) -> list[int | str] | None:
        """Return a tensor's shape, a shape's sizes or a single size, with a symbol for each one that varies."""
        one, other = (calls[node].result if node in calls else None for calls in self.calls)
        sizes = [
            each.shape if type(each) is TensorType else each if isinstance(each, tuple) else (each,)
            for each in (one, other)
        ]
        if len(sizes[0]) != len(sizes[1]) or any(type(size) is not int for size in sizes[0]):
            return None
        pairs = zip(*sizes, strict=True)
        return [a if a == b else self.names.setdefault((a, b), f"D{len(self.names)}") for a, b in pairs]

    def read_off(self, node: Node, value: Any, shapes: dict[Node, list[int | str]], graph: Graph) -> Any:
        """Replace a size that was cut off, or each of a shape's, by a call of `size` on an argument that has it."""
        if not isinstance(value, int | tuple) or not (sizes := self.spelled(node)):
            return value
        found = []
        for size, literal in zip(sizes, value if isinstance(value, tuple) else [value], strict=True):
            holder = next((each for each in shapes if isinstance(size, str) and size in shapes[each]), None)
            found.append(
                append_node(graph, "call_method", "size", (holder, shapes[holder].index(size)), {}, "size", {})
                if holder
                else literal
            )
        return tuple(found) if isinstance(value, tuple) else found[0]
