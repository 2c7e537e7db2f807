"""A graph on which a torch.compile backend fails. `python repro.py` exits with 0 once that is mended.

Eager and the compiled graph are both measured against the same graph in float32. A result, or one of its slices, fails
if it errs by over 3 times as much as eager's, and by more than one rounding. Written by `graphnet reduce`.
"""

import math  # noqa: F401
import runpy
import sys

import torch
from torch import device, inf, nan  # noqa: F401
from torch.utils._pytree import tree_leaves

SEEN = 'compiler-crash with torch 2.13.0+cpu: the compiler raises NotImplementedError in broken: no lowering for linear (backend.py:6)'
sys.path.insert(0, '/project')
BACKEND = runpy.run_path('/project/backend.py')['broken']
DEVICE = 'cpu'
DRAWS, OVER_EAGER, ONE_ROUNDING = 12, 3, 0.00390625
HUGE = 1e+30  # from here on, a value is a mask's stand-in for infinity


class Converted(torch.nn.Module):
    def forward(
        self,
        L_args_0_: torch.Tensor,
        L_fn_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_fn_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        input_1 = torch.nn.functional.linear(L_args_0_, L_fn_modules_0_parameters_weight_, L_fn_modules_0_parameters_bias_);  L_args_0_ = L_fn_modules_0_parameters_weight_ = L_fn_modules_0_parameters_bias_ = None
        return (input_1,)


class Original(torch.nn.Module):
    def forward(
        self,
        L_args_0_: torch.Tensor,
        L_fn_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_fn_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        input_1 = torch.nn.functional.linear(L_args_0_, L_fn_modules_0_parameters_weight_, L_fn_modules_0_parameters_bias_);  L_args_0_ = L_fn_modules_0_parameters_weight_ = L_fn_modules_0_parameters_bias_ = None
        return (input_1,)


def draw():
    return {
        'L_args_0_': normal([8, 8], mean=9.317, std=107.4),
        'L_fn_modules_0_parameters_weight_': normal([8, 8], mean=-0.03556, std=0.1799),
        'L_fn_modules_0_parameters_bias_': torch.tensor([0.19409091770648956, -0.04462457820773125, 0.013499214313924313, 0.08191998302936554, 0.21933624148368835, 0.33947986364364624, -0.272456556558609, -0.12956660985946655], dtype=torch.float32).view([8]),
    }


def convert(values):
    values['L_args_0_'] = rounded(values['L_args_0_'], torch.bfloat16)
    values['L_fn_modules_0_parameters_weight_'] = rounded(values['L_fn_modules_0_parameters_weight_'], torch.bfloat16)
    values['L_fn_modules_0_parameters_bias_'] = rounded(values['L_fn_modules_0_parameters_bias_'], torch.bfloat16)
    return values


def normal(shape, mean, std):
    return torch.randn(shape) * std + mean


def rounded(tensor, dtype):
    """A mask's fill stays finite."""
    fill = tensor.sign() * (torch.finfo(dtype).max / 2)
    return torch.where(tensor.isfinite() & (tensor.abs() >= HUGE), fill, tensor).to(dtype)


def results(module, seed, is_converted):
    """The outputs, and then the arguments that the graph writes to."""
    torch.manual_seed(seed)
    values = convert(draw()) if is_converted else draw()
    order = ['L_args_0_', 'L_fn_modules_0_parameters_weight_', 'L_fn_modules_0_parameters_bias_']
    found = [*tree_leaves(module(*map(values.get, order))), *map(values.get, [])]
    return [torch.as_tensor(each).to("cpu", copy=True) for each in found if isinstance(each, (torch.Tensor, int, float))]


def squares(exact, eager, compiled):
    """Of each element's value, and of its two errors."""
    assert (compiled.dtype, compiled.shape) == (eager.dtype, eager.shape), (compiled.dtype, compiled.shape)
    if not (exact.is_floating_point() or exact.is_complex()):
        return torch.stack([torch.zeros(exact.shape), eager != exact, compiled != exact]).double()
    terms = torch.stack([exact, eager - exact, compiled - exact]).abs().double()
    return terms.where((exact.abs() < HUGE) & eager.isfinite(), 0).nan_to_num(inf, inf).square()


def misses(name, exact, eager, compiled):
    size = exact.sum().clamp(min=1e-300)
    print(f"{name}: eager errs by {(eager.sum() / size).sqrt():.2g}, compiled by {(compiled.sum() / size).sqrt():.2g}")
    allowed = max(OVER_EAGER**2 * eager.sum(), ONE_ROUNDING**2 * size)
    if compiled.sum() > allowed:
        yield f"{name} as a whole"
        return
    # Among many slices eager is nearly exact in some by luck, so each may err as much as the whole may.
    terms = torch.stack([exact != 0, compiled, torch.maximum(OVER_EAGER**2 * eager, exact * allowed / size)])
    for axis in range(1, terms.dim()):
        count, error, bound = terms.movedim(axis, 1).reshape(3, terms.shape[axis], -1).sum(2)
        yield from (f"{name}, slice {int(at)} of axis {axis - 1}" for at in ((count >= 8) & (error > bound)).nonzero())
    count, error, bound = terms.sum(-1) if terms.dim() > 3 else torch.zeros(3, 1)
    yield from (f"{name}, row {at.tolist()}" for at in ((count >= 8) & (error > bound)).nonzero())


@torch.no_grad()
def main():
    graphs = []

    def backend(graph, example_inputs):
        """Dynamo may hide an exception of the backend, and run the graph eagerly."""
        graphs.append(None)
        try:
            graphs[-1] = torch._dynamo.lookup_backend(BACKEND)(graph, example_inputs)
        except torch._dynamo.exc.RestartAnalysis:
            graphs.pop()
            raise
        return graphs[-1]

    compiled, sums = torch.compile(Converted(), backend=backend, dynamic=False), {}
    for seed in range(max(DRAWS, 3)):
        runs = results(Original(), seed, False), results(Converted(), seed, True), results(compiled, seed, True)
        assert graphs and None not in graphs, "the graph ran eagerly: the backend raised, or was never called"
        for at, found in enumerate(zip(*runs, strict=True)):
            if found[0].shape == found[1].shape and found[0].numel():  # a threshold may pick other elements
                sums[at, found[0].shape] = sums.get((at, found[0].shape), 0) + squares(*found)
    failures = [miss for (at, _), found in sums.items() for miss in misses(f"result {at}", *found)]
    sys.exit(f"FAILS: {'; '.join(failures[:5])}" if failures else 0)


if __name__ == "__main__":
    main()
