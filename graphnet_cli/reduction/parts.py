"""Make a part of a graph into a sample of its own. Tensors that are cut off become its arguments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, cast

import torch
from torch.fx import Graph, Node

from graphnet_cli.graph.cut import Read, copy_part, is_call
from graphnet_cli.graph.infer import TypedGraph
from graphnet_cli.inputs.arguments import Arguments
from graphnet_cli.inputs.typed_sample import TypedSample
from graphnet_cli.ops.calls import UNKNOWN, TensorType, leaves
from graphnet_cli.reduction.privacy import RealValues, computed_from, real_arguments
from graphnet_cli.reduction.sides import Side, Sides
from graphnet_cli.reduction.subject import Subject
from graphnet_cli.reduction.symbols import PartSymbols
from graphnet_cli.reduction.tracing import Tracer
from graphnet_cli.run.placement import HOST
from graphnet_cli.sample import modules
from graphnet_cli.sample.constraints import print_constraints
from graphnet_cli.sample.folder import CONSTRAINTS, INPUTS, VALUES, WEIGHTS, Folder
from graphnet_cli.sample.model_printer import print_model, variable
from graphnet_cli.sample.records import Record, print_records
from graphnet_cli.sample.sample import ParsedSample, arguments_of, encode_files, is_size, is_weight, parse_sample
from graphnet_cli.sample.statistics import record_of
from graphnet_cli.sample.stored import EncodedValues, Tensors, stored_as
from graphnet_cli.torch_private.nodes import append_node


class CannotCut(Exception):
    """This part is no sample: something that it reads can be neither an argument nor a literal."""


@dataclass(frozen=True)
class CutPart:
    subject: Subject
    origins: dict[Node, Node]  # for each of its nodes, the one in the whole
    calls: int
    is_measured: bool  # false if the statistics of some argument are made up, since no run reached it
    real: RealValues


@dataclass
class _Signature:
    """The arguments of one side of a part."""

    graph: Graph = field(default_factory=Graph)
    records: dict[str, Record] = field(default_factory=dict)
    makers: dict[str, Callable[[], torch.Tensor]] = field(default_factory=dict)
    origins: dict[Node, Node] = field(default_factory=dict)

    def add(self, record: Record, spelling: str | None, origin: Node, make: Callable[[], torch.Tensor]) -> Node:
        node = append_node(self.graph, "placeholder", record.name, (), {}, record.name, {"spelling": spelling})
        self.records[record.name], self.makers[record.name], self.origins[node] = record, make, origin
        return node


class _MadeOnDemand(Tensors):
    """Tensors that are made as they are read, so that a part with gigabytes of weights holds none of them."""

    def __init__(self, makers: Mapping[str, Callable[[], torch.Tensor]]) -> None:
        self.makers = makers

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


class Cutter:
    """Cuts parts out of one subject. `paths` are the folders that its sides are meant for, the leader's first."""

    def __init__(self, sides: Sides, tracer: Tracer, paths: Sequence[str], symbols: PartSymbols) -> None:
        self.sides, self.tracer, self.paths, self.symbols = sides, tracer, paths, symbols
        self.leader = sides.leader
        self.of_weights = _computed_from_weights(self.leader.typed)
        real = real_arguments(self.leader.sample)
        self.real = computed_from(self.leader.typed, real)
        self.of_inputs = computed_from(self.leader.typed, (node for node in real if not is_weight(node)))
        devices = (record.fields.get("device") for record in self.leader.inputs.records.values() if record.shape)
        self.device = str(next(filter(None, devices), "cpu"))
        self.records: dict[str, Record] = {}  # measuring a tensor costs more than most trials

    def cut(self, nodes: set[Node], with_values: bool, likely: Sequence[Read]) -> CutPart:
        """Cut out these nodes. Raises `CannotCut`, or a `SampleError` if the part does not read back."""
        sides = self.sides.of(nodes)
        shared = list(dict.fromkeys(self._in_leader(read) for side in sides for read in side.reads))
        traced = [read for read in shared if read.node in self.leader.typed.calls]
        self.tracer.trace(traced, likely)
        is_measured = all(read in self.tracer.known for read in traced if read.write or read.node.op != "placeholder")
        if with_values and not is_measured:
            raise CannotCut
        samples, origins = [], dict[Node, Node]()
        for side, path in zip(sides, self.paths, strict=True):
            # `validate` gives a conversion that has no values its original's.
            has_values = with_values and (side is sides[0] or bool(side.source.sample.values))
            sample, found = self._sample(side, shared, has_values, path)
            samples.append(sample)
            origins |= found
        calls = sum(is_call(sides[-1].source.typed.calls[node]) for node in sides[-1].nodes)
        real = [read for read in shared if not self.real.isdisjoint(read)]
        names = {variable(node) for node in arguments_of(samples[0].graph) if origins[node] in dict(real)}
        numbers = [variable(read.node) for read in real if isinstance(self.tracer.known.get(read), int | float)]
        return CutPart(
            Subject(*reversed(samples)), origins, calls, is_measured, RealValues(frozenset(names), tuple(numbers))
        )

    def _in_leader(self, read: Read) -> Read:
        in_leader = self.sides.in_leader
        return Read(in_leader.get(read.node, read.node), read.write and in_leader.get(read.write, read.write))

    def _sample(
        self, side: Side, shared: list[Read], has_values: bool, path: str
    ) -> tuple[ParsedSample, dict[Node, Node]]:
        """Print one side of a part. Each side takes all of `shared`, since a pair must have the same arguments."""
        signature, typed, stand_ins = _Signature(), side.source.typed, {}
        for read in shared:
            own = read.node if read.node in typed.calls else self.sides.partners.get(read.node)
            if own:
                stand_ins[read] = self._stand_in(read, own, side.source, signature)
        spelled = {own: self.symbols.spelled(read.node) for read, own in stand_ins.items() if isinstance(own, Node)}
        shapes = {own: shape for own, shape in spelled.items() if shape and str in map(type, shape)}
        if shapes:
            stand_ins = {
                read: self.symbols.read_off(read.node, own, shapes, signature.graph) for read, own in stand_ins.items()
            }
        stand_ins = {read: stand_ins[self._in_leader(read)] for read in side.reads}
        copies = copy_part(typed, side.nodes, side.results, stand_ins, signature.graph)
        sample = parse_sample(_folder(side.source.sample, signature, has_values, path, self.symbols.examples, shapes))
        if len(sample.graph.nodes) != len(signature.graph.nodes):
            raise CannotCut  # a call on literals alone, such as `-3`, reads back as a literal
        origins = signature.origins | {copy: node for node, copy in copies.items()}
        return sample, {
            read: origins.get(made, made) for read, made in zip(sample.graph.nodes, signature.graph.nodes, strict=True)
        }

    def _stand_in(self, read: Read, own: Node, source: TypedSample, signature: _Signature) -> Any:
        name, inferred = variable(read.node), source.typed.calls[own].result
        if own.op == "placeholder" and not read.write:
            if is_size(own):
                return source.inputs.sizes[name]
            make = partial(self._argument, source, name)
            return signature.add(source.inputs.resized(name), own.meta.get("spelling"), own, make)
        name += f"_after_{read.write.name}" if read.write else ""
        spelling = "torch.nn.parameter.Parameter" if read.node in self.of_weights else "torch.Tensor"
        names = (f"{name}_part_{at}" if isinstance(inferred, list | tuple) else name for at in count())

        def stand_in(value: Any, kind: Any) -> Any:
            if isinstance(value, list | tuple):
                kinds = kind if isinstance(kind, list | tuple) and len(kind) == len(value) else [UNKNOWN] * len(value)
                return tuple(map(stand_in, value, kinds))
            if isinstance(value, torch.Tensor | TensorType):
                dtype = kind.dtype if source is not self.leader and type(kind) is TensorType else value.dtype
                record = self._record(next(names), value, dtype, not self.of_inputs.isdisjoint(read))
                # A part that has a mere type in place of a value is never given stored values.
                return signature.add(record, spelling, own, lambda: cast("torch.Tensor", value))
            return self._literal(kind if isinstance(kind, torch.dtype) else value)

        return stand_in(self.tracer.known.get(read, source.typed.known.get(own, inferred)), inferred)

    def _argument(self, source: TypedSample, name: str) -> torch.Tensor:
        return Arguments(self.leader.program, self.tracer.draw, HOST).tensor(source.program, name)

    def _record(self, name: str, value: torch.Tensor | TensorType, dtype: torch.dtype, is_private: bool) -> Record:
        if name not in self.records:
            self.records[name] = (
                record_of(name, value, is_private) if isinstance(value, torch.Tensor) else _guessed(name, value)
            )
        record = self.records[name].updated(device=self.device, dtype=str(dtype))
        if dtype != value.dtype and record.data is not None and isinstance(value, torch.Tensor):
            return record.updated(data=stored_as(value, dtype).flatten().tolist())
        return record

    def _literal(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device(self.device)
        if value is not None and not isinstance(value, int | float | torch.dtype):
            raise CannotCut
        return value


def _guessed(name: str, kind: TensorType) -> Record:
    statistics = {"mean": 0.0, "std": 1.0} if kind.dtype.is_floating_point else {"min_val": 0, "max_val": 0}
    blank = record_of(name, torch.zeros((), dtype=kind.dtype))
    return blank.updated(shape=list(kind.shape), data=None, **statistics)


def _folder(
    whole: ParsedSample,
    signature: _Signature,
    has_values: bool,
    path: str,
    examples: Mapping[str, int],
    symbolic: Mapping[Node, list[int | str]],
) -> Folder:
    shapes = {str(node.target): shape for node, shape in symbolic.items()}
    examples = {name: size for name, size in examples.items() if any(name in shape for shape in shapes.values())}
    records, inputs = signature.records, set(whole.meta_files[INPUTS])
    texts = {
        WEIGHTS: print_records(record for name, record in records.items() if name not in inputs),
        INPUTS: print_records(record for name, record in records.items() if name in inputs),
        CONSTRAINTS: print_constraints(
            examples, {name: shapes.get(name, record.shape) for name, record in records.items()}
        ),
    }
    changed = {"dynamic": bool(shapes), modules.INFO_KEY: modules.nodes_by_module(signature.graph)}
    info = {key: changed.get(key, value) for key, value in whole.info.items() if key != "call"}  # how to call the whole
    files = encode_files(print_model(signature.graph), info, texts)
    if has_values and records:
        files[VALUES] = EncodedValues(_MadeOnDemand(signature.makers), records)
    return Folder(path, files)


def _computed_from_weights(typed: TypedGraph) -> set[Node]:
    """Find the weights, and the values that no input has a part in. Once cut off, those are weights too."""
    found: set[Node] = set()
    for node, call in typed.calls.items():
        tensors = [item for item in node.all_input_nodes if TensorType in map(type, leaves(typed.calls[item].result))]
        if is_weight(node) if node.op == "placeholder" else tensors and found.issuperset(tensors):
            found.add(call.node)
    return found
