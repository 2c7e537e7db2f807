"""The models behind `samples/`. `make samples` captures each function here that takes no arguments."""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, HEADS, VOCABULARY = 64, 4, 500


def split_heads(x):
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


def merge_heads(x):
    return x.transpose(1, 2).flatten(2)


def feed_forward(activation):
    return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), activation, nn.Linear(2 * WIDTH, WIDTH))


def tokens(batch, length):
    return torch.randint(VOCABULARY, (batch, length))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, query, key, value, mask=None, turn=lambda x: x):
        q, k, v = split_heads(self.query(query)), split_heads(self.key(key)), split_heads(self.value(value))
        return self.out(merge_heads(F.scaled_dot_product_attention(turn(q), turn(k), v, attn_mask=mask)))


class BatchNormCnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first, self.second = (nn.Conv2d(inputs, WIDTH, 3, padding=1) for inputs in (3, WIDTH, WIDTH))
        self.norms = nn.ModuleList(nn.BatchNorm2d(WIDTH) for _ in range(3))
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, image):
        x = F.max_pool2d(F.relu(self.norms[0](self.stem(image)), inplace=True), 2)
        y = self.norms[2](self.second(F.relu(self.norms[1](self.first(x)), inplace=True)))
        y += x
        return self.head(F.adaptive_avg_pool2d(F.relu(y, inplace=True), 1).flatten(1))


def batch_norm_cnn():
    return BatchNormCnn(), torch.randn(2, 3, 16, 16)


class MaskedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.attention, self.mlp = nn.Embedding(VOCABULARY, WIDTH), Attention(), feed_forward(nn.GELU())
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, ids, keep):
        bias = (1.0 - keep[:, None, None, :].to(torch.float32)) * torch.finfo(torch.float32).min
        x = self.embedding(ids)
        x = self.first_norm(x + self.attention(x, x, x, bias))
        return self.second_norm(x + self.mlp(x))


def masked_encoder():
    return MaskedEncoder(), (tokens(2, 12), (torch.arange(12) < torch.tensor([[12], [7]])).long())


class RmsNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class RotaryDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.attention, self.mlp = nn.Embedding(VOCABULARY, WIDTH), Attention(), feed_forward(nn.SiLU())
        self.first_norm, self.second_norm = RmsNorm(), RmsNorm()
        size = WIDTH // HEADS
        self.register_buffer("frequencies", 10000 ** -(torch.arange(0, size, 2) / size))

    def forward(self, ids):
        length = ids.shape[1]
        angles = torch.arange(length).float()[:, None] @ self.frequencies[None, :]
        angles = torch.cat((angles, angles), dim=-1)
        cos, sin = angles.cos(), angles.sin()

        def turn(x):
            first, second = x.chunk(2, dim=-1)
            return x * cos + torch.cat((-second, first), dim=-1) * sin

        causal = torch.full((length, length), torch.finfo(torch.float32).min).triu(1)
        x = self.embedding(ids)
        normed = self.first_norm(x)
        x = x + self.attention(normed, normed, normed, causal, turn)
        return F.linear(x + self.mlp(self.second_norm(x)), self.embedding.weight)


def rotary_decoder():
    return RotaryDecoder(), tokens(1, 320)


class MaskDecoder(nn.Module):
    """After Segment Anything's: Fourier positions, two-way attention, upscaling, and a mask per token."""

    def __init__(self):
        super().__init__()
        self.register_buffer("projection", 4 * torch.randn(2, WIDTH // 2))
        self.tokens = nn.Parameter(torch.randn(1, 4, WIDTH))
        self.to_image, self.to_tokens, self.mlp = Attention(), Attention(), feed_forward(nn.ReLU())
        self.token_norm, self.image_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.upscale = nn.ConvTranspose2d(WIDTH, WIDTH, 2, stride=2)

    def forward(self, features):
        grid = torch.ones(features.shape[-2:])
        points = torch.stack([(grid.cumsum(axis) - 0.5) / grid.shape[axis] for axis in (1, 0)], dim=-1)
        angles = 2 * torch.pi * ((2 * points - 1) @ self.projection)
        positions = torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(0, 1)
        image = features.flatten(2).transpose(1, 2)
        placed = image + positions
        queries = self.token_norm(self.tokens + self.to_image(self.tokens, placed, image))
        image = self.image_norm(image + self.to_tokens(placed, queries, queries))
        pixels = F.gelu(self.upscale(image.transpose(1, 2).reshape(features.shape)))
        return (self.mlp(queries) @ pixels.flatten(2)).unflatten(-1, pixels.shape[-2:])


def mask_decoder():
    return MaskDecoder(), torch.randn(1, WIDTH, 8, 8)


class FourierMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm, self.mlp = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), feed_forward(nn.GELU())

    def forward(self, x):
        x = self.project(x)
        return self.mlp(self.norm(x + torch.fft.fftn(x, dim=(1, 2), norm="ortho").real))


def fourier_mixer():
    return FourierMixer(), torch.randn(2, 12, WIDTH)


class GraphConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.message, self.update = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, nodes, edges):
        source, target = edges[0], edges[1]
        sums = torch.zeros(nodes.shape).index_add_(0, target, self.message(nodes)[source])
        return F.normalize(self.update(F.relu(sums)), dim=-1)


def graph_convolution():
    return GraphConvolution(), (torch.randn(20, WIDTH), torch.randint(20, (2, 30)))


class LoudFeedForward(nn.Module):
    """As in T5, one projection leaves float16's range. Only a rerun can find which."""

    def __init__(self):
        super().__init__()
        self.before, self.loud, self.norm = feed_forward(nn.ReLU()), nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        nn.init.normal_(self.loud.weight, std=400.0)

    def forward(self, x):
        return self.norm(self.loud(self.before(x)))


def loud_feed_forward():
    return LoudFeedForward(), 50 * torch.randn(2, 12, WIDTH)


class DynamicDecoder(nn.Module):
    """Captured with --dynamic: the graph reads its batch and length off the input."""

    def __init__(self):
        super().__init__()
        self.embedding, self.attention = nn.Embedding(VOCABULARY, WIDTH), Attention()
        self.norm, self.head = nn.LayerNorm(WIDTH, eps=1e-12), nn.Linear(WIDTH, WIDTH)

    def forward(self, ids):
        batch, length = ids.shape
        causal = torch.full((length, length), torch.finfo(torch.float32).min).triu(1)
        x = self.embedding(ids)
        x = self.norm(x + self.attention(x, x, x, causal))
        return self.head(x.reshape(batch * length, WIDTH)).reshape(batch, length, WIDTH)[:, : length // 2]


def dynamic_decoder():
    return DynamicDecoder(), tokens(3, 10)
