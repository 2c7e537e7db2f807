"""Record how a captured model was called and what it returned, under the key `call` of `graph_net.json`.

The graph takes and returns flat lists. This maps them to the model's own arguments and result, each as an outline:
a mapping with one of the keys `tensor`, `value`, `tuple`, `list` and `dict`, or with none for any other object.
torch's pytree would not do: it looks only into registered classes, and its outlines cannot be read without them.
"""

import dataclasses
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import torch

INFO_KEY = "call"

Outline = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class ModelCall:
    positional: list[str]  # the model's parameters, as far as they can be given by position
    inputs: dict[str, Outline]  # by parameter; a tensor names its argument of the graph, or None if it is not read
    result: Outline  # a tensor gives its place among the graph's outputs

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        """Map a call of the model to the graph's arguments. A call that was not traced raises `TypeError`."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(given) or given.keys() & kwargs.keys():
            raise TypeError(f"too many positional arguments; the model was captured with {', '.join(self.inputs)}")
        settings = {name: outline["value"] for name, outline in self.inputs.items() if "value" in outline}
        return dict(_tensors({"dict": self.inputs}, settings | given | dict(kwargs), "the call"))


class Fields(dict[str, Any]):
    """A dict that stands for a result of the model's own class, so that `result.logits` still works."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def outline_of(value: Any, labels: Mapping[int, Any]) -> Outline:
    """Describe a nested value as an outline. `labels` maps the `id` of each tensor to what the graph calls it."""
    if isinstance(value, torch.Tensor) or id(value) in labels:
        return {"tensor": labels.get(id(value))}
    if value is None or type(value) in (bool, int, float, str):
        return {"value": value}
    if (fields := _fields(value)) is not None:
        return {"dict": {key: outline_of(item, labels) for key, item in fields.items()}}
    if isinstance(value, tuple | list):
        return {"tuple" if isinstance(value, tuple) else "list": [outline_of(item, labels) for item in value]}
    return {}


def is_outline(outline: Any, labels: Container[Any]) -> bool:
    match outline:
        case {"tensor": None | str() | int() as label}:
            return label is None or label in labels
        case {"dict": dict(fields)}:
            return all(is_outline(item, labels) for item in fields.values())
        case {"tuple": list(items)} | {"list": list(items)}:
            return all(is_outline(item, labels) for item in items)
    return isinstance(outline, dict) and outline.keys() <= {"value"}


def labels_in(outline: Outline) -> list[Any]:
    parts = outline.get("tuple") or outline.get("list") or outline.get("dict", {}).values()
    return [outline["tensor"]] if "tensor" in outline else [label for part in parts for label in labels_in(part)]


def rebuilt(outline: Outline, outputs: Sequence[Any]) -> Any:
    match outline:
        case {"tensor": int(place)}:
            return outputs[place]
        case {"dict": fields}:
            return Fields({key: rebuilt(item, outputs) for key, item in fields.items()})
        case {"tuple": items}:
            return tuple(rebuilt(item, outputs) for item in items)
        case {"list": items}:
            return [rebuilt(item, outputs) for item in items]
    return outline.get("value")


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    return vars(value) if dataclasses.is_dataclass(value) and hasattr(value, "__dict__") else None


def _tensors(outline: Outline, given: Any, where: str) -> Iterator[tuple[str, torch.Tensor]]:
    match outline:
        case {"tensor": name} if isinstance(given, torch.Tensor):
            yield from [(name, given)] if name else ()
        case {"value": value} if not isinstance(given, torch.Tensor) and given == value:
            pass
        case {"dict": parts} if (fields := _fields(given)) is not None and fields.keys() == parts.keys():
            for key, part in parts.items():
                yield from _tensors(part, fields[key], key)
        case {"tuple": parts} | {"list": parts} if isinstance(given, tuple | list) and len(given) == len(parts):
            for at, part in enumerate(parts):
                yield from _tensors(part, given[at], f"{where}[{at}]")
        case _:
            raise TypeError(f"{where} was captured as {_described(outline)}, and the graph holds for nothing else")


def _described(outline: Outline) -> str:
    match outline:
        case {"tensor": _}:
            return "a tensor"
        case {"value": value}:
            return repr(value)
        case {"dict": parts}:
            return f"({', '.join(parts)})"
        case {"tuple": parts} | {"list": parts}:
            return f"{len(parts)} items"
    return "an object whose tensors are now constants"
