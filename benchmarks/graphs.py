"""Build samples of any size, each of which repeats one thing that could make a pass take quadratic time."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from graphnet_cli.sample.folder import CONSTRAINTS, INFO, MODEL, WEIGHTS, Files


@dataclass(frozen=True)
class Case:
    files: Files
    rules: str = ""  # YAML, on top of the default preset


def tensor(*shape: int, **fields: object) -> dict[str, object]:
    return {"shape": list(shape), "dtype": "torch.float32", "mean": 0.0, "std": 0.2} | fields


def sample(lines: Iterable[str], outputs: str = "h", **arguments: dict[str, object]) -> Files:
    """Build a sample in which `lines` follow `h = x @ w`. An argument with an integer dtype is a size."""
    arguments |= {"x": tensor(8, 32), "w": tensor(32, 32)}
    signature = [name + ": torch.SymInt" * (fields["dtype"] == "torch.int64") for name, fields in arguments.items()]
    parameters = "".join(f"        {parameter},\n" for parameter in ("self", *signature))  # as in GraphNet's files
    body = "".join(f"        {line}\n" for line in ("h = x @ w", *lines, f"return ({outputs},)"))
    records = (
        f'class {name}:\n    name = "{name}"\n' + "".join(f"    {key} = {json.dumps(fields[key])}\n" for key in fields)
        for name, fields in arguments.items()
    )
    texts = {
        MODEL: f"import torch\nclass GraphModule(torch.nn.Module):\n    def forward(\n{parameters}    ):\n{body}",
        WEIGHTS: "".join(records),
        INFO: json.dumps({"framework": "torch"}),
    }
    return {name: text.encode() for name, text in texts.items()}


def each(count: int, *templates: str) -> list[str]:
    """Return `count` lines, which go round the templates. `{0}` is the number of the round."""
    return [template.format(turn) for turn in range(count // len(templates)) for template in templates]


def listed(count: int, template: str) -> str:
    return ", ".join(each(count, template))


def operations(count: int) -> Case:
    lines = each(count, "a{0} = h @ w{0}", "b{0} = a{0}.tanh_()", "b{0} += h", "h = b{0}.softmax(-1)")
    return Case(sample(lines, **dict.fromkeys(each(count // 4, "w{0}"), tensor(32, 32))))


def guards(count: int) -> Case:
    return Case(sample(each(count, "h = h.abs()", "h = h + 1e-12", "h = h.sqrt()")))


def arguments(count: int) -> Case:
    lines = [f"h = torch.cat([h, {listed(count, 'a{0}')}])"]
    return Case(sample(lines, **dict.fromkeys(each(count, "a{0}"), tensor(1, 32))))


def outputs(count: int) -> Case:
    return Case(sample(each(count, "y{0} = h + {0}.5"), listed(count, "y{0}")))


def results_of_one_call(count: int) -> Case:
    lines = [
        "parts = (long @ w).split(1)",
        *each(count, "y{0} = parts[{0}]"),
        f"h = torch.cat([{listed(count, 'y{0}')}])",
    ]
    return Case(sample(lines, long=tensor(count, 32)))


def writes(count: int) -> Case:
    """Write many times to one table of positions, which a matmul reads between the writes."""
    lines = each(count, "table[0] = {0} % 2", "h = table @ w")
    return Case(sample(["table = torch.arange(32.0)", *lines, "h = h + table.sin()"]))


def writes_to_constants(count: int) -> Case:
    return Case(sample(each(count, "kept{0} = torch.ones(2)", "y{0} = torch.zeros(8, 32)", "y{0} += h"), "h, y0"))


def views(count: int) -> Case:
    """Take many views of a parameter that the rules preserve, each with a reader."""
    lines = each(count, "v = v.view(32)", "y{0} = torch.nn.functional.batch_norm(h, v, v)")
    return Case(sample(lines, "y0", v=tensor(32, mean=1.0, std=0.1)))


def casts(count: int) -> Case:
    return Case(sample([*each(count, "h = h.double()", "h = h.float()"), "h = h @ w"]))


def upcasts(count: int) -> Case:
    """Upcast one sum many times, and give it as many other readers."""
    lines = [*each(count // 3, "y{0} = h * 2"), *each(count * 2 // 3, "u{0} = h.float()", "s{0} = u{0}.square()")]
    return Case(sample(["h = h + x", *lines], "y0, s0"))


def masks(count: int) -> Case:
    lines = each(count, "h = h.masked_fill(hidden, -1e9)", "h = h.softmax(-1)")
    return Case(sample(["hidden = torch.eye(8, 32) > 0", *lines]))


def sizes(count: int, last_line: str = "pass") -> Case:
    pairs = ({f"s{at}": tensor(dtype="torch.int64", data=[4]), f"a{at}": tensor(at + 2)} for at in range(count // 2))
    arguments = {name: fields for pair in pairs for name, fields in pair.items()}
    return Case(sample([*each(count // 2, "y{0} = a{0}[s{0} - 1]"), last_line], **arguments))


def sizes_and_a_crash(count: int) -> Case:
    """Crash after many size arguments, so that other bindings of them are tried."""
    return sizes(count, "h = h @ x")


def overrides(count: int) -> Case:
    rules = "".join(each(count, "  - {{node: y{0}, precision: float32}}\n"))
    return Case(sample(each(count, "y{0} = h * 2"), "y0"), f"overrides:\n{rules}")


GROWING: tuple[Callable[[int], Case], ...] = (
    *(operations, guards, arguments, outputs, results_of_one_call, writes, writes_to_constants),
    *(views, casts, upcasts, masks, sizes, sizes_and_a_crash, overrides),
)


def with_a_list(file: str, item: str, count: int) -> Files:
    """Build a sample that has a list of `count` times `item` in one of its files."""
    literal = f"[{', '.join([item] * count)}]"
    if file == MODEL:
        return sample([f"table = torch.tensor({literal})"], "h, table")
    if file == WEIGHTS:
        files = sample([], "h, table", table=tensor(count, data=[]))
        return files | {WEIGHTS: files[WEIGHTS].replace(b"[]", literal.encode())}
    return sample([]) | {CONSTRAINTS: f"dynamic_dim_constraint_relations = {literal}\n".encode()}
