"""Read a rules file or a preset, with what it extends. Function names are checked later, against torch."""

from pathlib import Path

from graphnet_cli.diagnostics import Location, did_you_mean
from graphnet_cli.encoding import decode
from graphnet_cli.options import HALF_NAMES, dtype_name
from graphnet_cli.rules.document import Value, parse_document
from graphnet_cli.rules.ruleset import (
    FunctionRule,
    Override,
    PreservedArguments,
    PreservedName,
    RulesError,
    RuleSet,
    rules_error,
)

PRESETS = ("default", "conservative", "autocast", "subgraphs")
_FUNCTION_LISTS = {"low_precision_functions": False, "fp32_only_functions": True}
KEYS = ("version", "extends", "keep_upcasts", *_FUNCTION_LISTS, "preserved_parameters", "overrides")
_SELECTORS = ("node", "module", "up_to")  # the keys by which an override picks nodes
_PACKAGE = Path(__file__).parent.parent
# A wheel carries the presets inside the package; a checkout has them beside it.
_PRESET_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def load_rules(name: str | Path) -> RuleSet:
    return _load(str(name), Path(), None, ())


def _load(name: str, folder: Path, asked_by: Value | None, chain: tuple[Path, ...]) -> RuleSet:
    error = asked_by.error if asked_by else RulesError
    path = _PRESET_FOLDER / f"{name}.yaml" if name in PRESETS else folder / name
    label = path.name if name in PRESETS else str(path)
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as problem:
        hint = did_you_mean(name, PRESETS) or f"; the presets are {', '.join(PRESETS)}"
        raise error(f"{name!r} is neither a preset nor a readable file{hint}") from problem
    if path.resolve() in chain:
        raise error(f"{label} extends itself")
    try:
        text = decode(content)
    except UnicodeError as problem:
        raise rules_error(Location(label), "the file is not UTF-8 text") from problem

    keys = parse_document(text, label).mapping(KEYS)
    if "version" in keys and keys["version"].text() not in ("1", "1.0"):
        raise keys["version"].error(f"version {keys['version'].text()} is unknown; this release reads version 1")
    base = RuleSet()
    if extends := keys.get("extends"):
        base = _load(extends.text().replace("\\", "/"), path.parent, extends, (*chain, path.resolve()))

    def entries(key: str) -> list[Value]:
        return keys[key].items() if key in keys else []

    functions = [
        FunctionRule(entry.text(), wide, entry.origin)
        for key, wide in _FUNCTION_LISTS.items()
        for entry in entries(key)
    ]
    preserved = [_preserved(entry) for entry in entries("preserved_parameters")]
    keep_upcasts = base.keep_upcasts
    if switch := keys.get("keep_upcasts"):
        keep_upcasts = switch.origin if switch.is_true() else None
    return RuleSet(
        (*base.functions, *functions),
        (*base.preserved_arguments, *(rule for rule in preserved if isinstance(rule, PreservedArguments))),
        (*base.preserved_names, *(rule for rule in preserved if isinstance(rule, PreservedName))),
        (*base.overrides, *map(_override, entries("overrides"))),
        keep_upcasts,
        base.files if name in PRESETS else (*base.files, path.resolve()),
        name,
    )


def _preserved(entry: Value) -> PreservedArguments | PreservedName:
    keys = entry.mapping(("function", "arguments", "name"))
    if set(keys) == {"name"}:
        return PreservedName(keys["name"].text(), entry.origin)
    if set(keys) != {"function", "arguments"} or not keys["arguments"].items():
        raise entry.error("give either `function` with `arguments`, or `name` alone")
    arguments = tuple(argument.text() for argument in keys["arguments"].items())
    return PreservedArguments(keys["function"].text(), arguments, entry.origin)


def _override(entry: Value) -> Override:
    keys = entry.mapping(("sample", "dtype", *_SELECTORS, "precision"), required=("precision",))
    if keys.keys().isdisjoint(_SELECTORS):
        raise entry.error("give `node`, `module` or `up_to`")
    dtype = _choice(keys["dtype"], HALF_NAMES) if "dtype" in keys else None
    precision = _choice(keys["precision"], ("float32", "low", *HALF_NAMES))
    if precision in HALF_NAMES:
        if dtype not in (None, precision):
            raise keys["precision"].error(f"a {dtype} sample cannot run a node in {precision}")
        dtype = precision
    if "up_to" in keys and precision != "float32":
        raise keys["precision"].error("`up_to` keeps values exact, so its precision must be float32")
    sample = keys["sample"].text() if "sample" in keys else "*"
    nodes, modules, up_to = (
        tuple(item.text() for item in keys[key].items()) if key in keys else () for key in _SELECTORS
    )
    return Override(sample, dtype, nodes, precision == "float32", entry.origin, modules, up_to)


def _choice(value: Value, choices: tuple[str, ...]) -> str:
    name = dtype_name(value.text())
    if name not in choices:
        raise value.error(f"{value.text()!r} is not one of {', '.join(choices)}{did_you_mean(name, choices)}")
    return name
