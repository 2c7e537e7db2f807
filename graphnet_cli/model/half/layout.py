"""What the half copy of a model is to be: the form of each matrix. Those not in the usual form are its cure."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from graphnet_cli.model.half.copies import copy_model
from graphnet_cli.model.half.weight import HalfWeight
from graphnet_cli.model.model_rules import ITS_MATMULS, Form, ModelRules, function_of
from graphnet_cli.options import dtype_name
from graphnet_cli.results import Repair
from graphnet_cli.rules.printer import inline, pattern_for
from graphnet_cli.run.tf32 import ON_CUDNN
from graphnet_cli.torch_private.subclasses import move_through_data

UNREACHED = "no example reaches these, so nothing shows that their matmuls fit float16"
Choices = Mapping[str, tuple[Form, str]]  # by a weight's path: its form, and the reason


@dataclass(frozen=True)
class Layout:
    model: nn.Module
    dtype: torch.dtype
    forms: dict[str, Form]  # of every matrix
    reasons: dict[str, str]  # of those that are not in the form that they would have with no rules and no examples

    def make_copy(self) -> nn.Module:
        half = copy_model(self.model, self._values_of)
        for module in half.modules():
            if any(isinstance(weight, HalfWeight) for weight in module.parameters(recurse=False)):
                module.register_state_dict_post_hook(_give_stored)
                module.register_load_state_dict_pre_hook(_take_stored)
                move_through_data(module, HalfWeight)
        return half

    @property
    def repairs(self) -> tuple[Repair, ...]:
        names: dict[tuple[str, str], list[str]] = {}
        for path, reason in self.reasons.items():
            entry = self.entry_of(path)
            names.setdefault((reason, entry["precision"]), []).append(self._name_of(path))
        return tuple(Repair(reason, tuple(nodes), precision) for (reason, precision), nodes in names.items())

    @property
    def cure(self) -> str:
        """The text of a rules file that gives this layout with no examples."""
        lines = [f"- {inline(self.entry_of(path))}" for path in self.reasons]
        return "\n".join(["version: 1", "extends: default", "overrides:" if lines else "overrides: []", *lines, ""])

    def entry_of(self, path: str) -> dict[str, str]:
        scope = {"sample": "*", "dtype": dtype_name(self.dtype)}
        precision = "low" if self.forms[path] is Form.LOW else "float32"
        return scope | {"precision": precision, "node": pattern_for(self._name_of(path))}

    def _name_of(self, path: str) -> str:
        return path + ITS_MATMULS if self.forms[path] is Form.WIDENED else path

    def _values_of(self, path: str, weight: torch.Tensor) -> torch.Tensor:
        form = self.forms.get(path)
        if form in (Form.LOW, Form.WIDENED):
            return HalfWeight(weight.to(self.dtype), is_wide=form is Form.WIDENED)
        # A convolution that was checked in float32 must not run in TF32.
        needs_all_digits = form and (weight.dim() > 3 or function_of(_holder_of(self.model, path)) in ON_CUDNN)
        return HalfWeight(weight.clone(), is_wide=True) if needs_all_digits else weight.clone()


def layout_of(
    model: nn.Module, dtype: torch.dtype, rules: ModelRules, planned: Choices | None, reached: Collection[str] = ()
) -> Layout:
    """Choose each matrix's form: by the plan for those of the recorded graph, and by the rules for the rest.

    `planned` is None if there are no examples. All that the rules do not name then goes low.
    """
    forms, reasons, ruled = {}, {}, rules.forms()
    # A matrix is like a layer's if the examples show the same matrix of another such module to be.
    kinds = {_kind_of(model, path) for path, (form, _) in (planned or {}).items() if form is not Form.FLOAT32}
    for path, weight in matrices_of(model):
        is_seen_in_a_matmul = any(path in matmul.weights for matmul in rules.matmuls)
        held = [function_of(_holder_of(model, alias)) for alias in rules.paths[path]]
        is_table = all(function in ("embedding", "embedding_bag") for function in held)
        # A table's matmuls are those of a tied head, of which a look-up shows nothing.
        usual = Form.WIDENED if is_table and dtype == torch.float16 else Form.LOW
        if planned and path in planned:
            form, reason = planned[path]
            if form is Form.LOW and not is_seen_in_a_matmul and dtype == torch.float16:
                form, reason = Form.WIDENED, UNREACHED
        elif path in ruled:
            form, reason = ruled[path][0], f"override, by {ruled[path][1]}"
        elif not _fits(weight, dtype):
            form, reason = Form.FLOAT32, f"its values lie outside the range of {dtype_name(dtype)}"
        elif planned is None:
            form, reason = usual, ""
        elif path in reached:
            form, reason = Form.FLOAT32, "code that cannot be watched reads these, such as TorchScript"
        elif not any(held) and _kind_of(model, path) not in kinds:
            form, reason = Form.FLOAT32, "no example reaches these, and they may be tables that half would ruin"
        else:
            form, reason = Form.WIDENED if dtype == torch.float16 else Form.LOW, UNREACHED
        forms[path] = form
        if form is not usual:
            reasons[path] = reason
    return Layout(model, dtype, forms, reasons)


def matrices_of(model: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the weights that may be halved: no vectors, which take no room, and none that TorchScript holds."""
    scripted = {
        id(x) for part in model.modules() if isinstance(part, torch.jit.ScriptModule) for x in part.parameters()
    }
    for path, weight in model.named_parameters():
        if type(weight) is nn.Parameter and weight.dtype == torch.float32 and weight.layout is torch.strided:
            yield from [(path, weight)] if weight.dim() > 1 and id(weight) not in scripted else ()


def _holder_of(model: nn.Module, path: str) -> nn.Module:
    return model.get_submodule(path.rpartition(".")[0])


def _kind_of(model: nn.Module, path: str) -> tuple[type, str]:
    return type(_holder_of(model, path)), path.rpartition(".")[2]


def _fits(weight: torch.Tensor, dtype: torch.dtype) -> bool:
    peak = max(abs(float(end)) for end in weight.detach().aminmax()) if weight.numel() else 0.0
    return not (0 < peak < torch.finfo(dtype).tiny or peak > torch.finfo(dtype).max)


def _give_stored(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Put plain half tensors into a `state_dict`, unless a tracer has asked for the parameters with `keep_vars`."""
    for key in (prefix + name for name, _ in module.named_parameters(recurse=False, remove_duplicate=False)):
        if isinstance(state.get(key), HalfWeight) and not isinstance(state[key], nn.Parameter):
            state[key] = state[key].stored


def _take_stored(module: nn.Module, state: dict[str, Any], prefix: str, settings: dict[str, Any], *_: Any) -> None:
    """Wrap the tensors that `load_state_dict(assign=True)` assigns, so that the weights stay `HalfWeight`s."""
    for name, weight in module.named_parameters(recurse=False, remove_duplicate=False):
        if settings.get("assign_to_params_buffers") and isinstance(weight, HalfWeight) and prefix + name in state:
            state[prefix + name] = weight.holding(state[prefix + name])
