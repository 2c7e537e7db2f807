"""The model that `cure/repairs.yaml` and `halved.pt` were saved from."""

import torch
from torch import nn


class Tagger(nn.Module):
    """Its attention scores and its second block leave float16's range."""

    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(40, 16), nn.Parameter(torch.randn(8, 16))
        self.query, self.rnn = nn.Linear(16, 16), nn.GRU(16, 16, batch_first=True)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)) for _ in range(3))
        self.head = nn.Linear(16, 40, bias=False)
        self.head.weight = self.words.weight
        self.blocks[1][0].weight.data *= 2e5

    def forward(self, ids):
        x = self.words(ids) + self.positions[: ids.shape[1]]
        x = x + ((200 * self.query(x)) @ (200 * x).mT / 2e5).softmax(-1) @ x
        for block in self.blocks:
            x = x + block(x)
        return self.head(self.rnn(x)[0])


def tagger():
    return Tagger(), [torch.randint(40, (2, 8))]
