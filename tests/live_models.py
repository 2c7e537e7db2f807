"""Small models that look harmless on one call, and hold a trap for half precision in a later one."""

import torch
from torch import nn, randn
from torch.nn import functional


def error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def stored_dtypes(model, *paths):
    return [model.state_dict()[path].dtype for path in paths]


def projection(gain=1.0, width=16):
    layer = nn.Linear(width, width, bias=False)
    nn.init.normal_(layer.weight, std=gain * width**-0.5)
    return layer


class Layers(nn.Module):
    """A subclass has a `forward`, and `calls`: the first to check it on, and then the others."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = projection(), projection(), projection()


class CountsTokens(Layers):
    def forward(self, x):
        counts = torch.ones_like(x[..., :1]).cumsum(1)
        return self.second(self.first(x)) + counts % 2

    def calls(self):
        return [(randn(2, length, 16),) for length in (6, 2500)]


class RotatesByPosition(Layers):
    def forward(self, x):
        angles = torch.arange(x.shape[1]).float()[:, None] @ torch.linspace(0.1, 1, 16)[None]
        return self.second(self.first(x) * angles.cos())

    calls = CountsTokens.calls


class AttendsWithAMask(Layers):
    def forward(self, x, mask):
        keys = self.first(x)[:, None]
        return self.third(functional.scaled_dot_product_attention(keys, keys, self.second(x)[:, None], mask))

    def calls(self):
        padded = torch.zeros(4, 4).index_fill(0, torch.tensor([1, 2]), torch.finfo().min)
        return [(randn(2, 4, 16), mask) for mask in (torch.zeros(4, 4), padded)]


class KeepsAnAverage(Layers):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", torch.ones(2, 16))

    def forward(self, x):
        self.average.lerp_(self.first(x), 0.001)
        return self.second(self.average)

    def calls(self):
        return [(3 + randn(2, 16),) for _ in range(300)]


class RoutesInFloat32(Layers):
    def forward(self, x):
        choice = functional.linear(x.float(), self.first.weight.float()).argmax(-1, keepdim=True)
        return self.third(self.second(x)).gather(1, choice)

    def calls(self):
        return [(randn(rows, 16),) for rows in (9, 3000)]


class WritesAViewAfterABreak(Layers):
    def forward(self, x):
        hidden = self.first(x)
        half_of_it = hidden[:, 8:]
        torch._dynamo.graph_break()
        half_of_it.mul_(-2)
        return self.second(hidden)

    def calls(self):
        return [(randn(4, 16),), (randn(4, 16),)]


class ReadsAViewOfWhatItWrites(Layers):
    """Only its later call has arguments that share memory."""

    def forward(self, state, view):
        before = self.first(view)
        state.neg_()
        return before + self.second(view)

    def calls(self):
        state = randn(4, 16)
        return [(randn(4, 16), randn(4, 16)), (state, state[:])]


# The plan alone is right for these, on calls that no check has seen.
HARMLESS_AT_FIRST = (
    *(CountsTokens, RotatesByPosition, AttendsWithAMask, KeepsAnAverage, RoutesInFloat32),
    *(WritesAViewAfterABreak, ReadsAViewOfWhatItWrites),
)


class Squares(Layers):
    """With a gain of 300, `second` is given values beyond float16's range."""

    def __init__(self, gain=1.0, breaks=False):
        super().__init__()
        self.first, self.breaks = projection(gain), breaks

    def forward(self, x):
        if self.breaks:
            torch._dynamo.graph_break()
        return self.third(functional.normalize(self.second(self.first(x).square()), dim=-1))


def worst_error(build, convert):
    """Of `convert(model)` beside a twin in float32, over the model's calls in order."""
    results = []
    for prepare in (lambda model: model, convert):
        torch.manual_seed(0)
        model = build().eval()
        calls, run = model.calls(), prepare(model)
        results.append([run(*call).clone() for call in calls])
    return torch.tensor([error(got, want) for want, got in zip(*results, strict=True)]).max().item()
