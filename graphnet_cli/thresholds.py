"""Every number that a verdict depends on, with its reason. docs/verdicts.md lists them for users.

A result holds if `error <= max(tolerance * size, k * the yardstick's error)`, as a whole, in its worst element and in
each of its parts. tests/test_thresholds.py has a case on either side of each number here.
"""

# --- The tolerance

# The relative L2 error of a result. bfloat16 has 8 bits of mantissa and float16 has 11, and errors add up over layers.
DEFAULT_TOLERANCE = {"bfloat16": 0.05, "float16": 0.01}
# One element may err by this many tolerances. In sound conversions of real models the worst reaches about half of it.
ELEMENT_TOLERANCES = 3

# --- The yardsticks

# An error of up to this many times one that cannot be avoided has the same cause. The unavoidable error is that of the
# floor for a part of a result, and that of rounding only the weights for a chaotic graph.
OVER_FLOOR = 5
# Two sound ways of rounding differ by up to this factor: a compiler and eager, or two worst elements among millions.
OVER_EAGER = 3
# With `tolerance="autocast"`, a halved model rounds in the same places as autocast, so it may be only a little worse.
OVER_AUTOCAST = 1.1

# --- Parts

# The error of fewer elements is luck. Such a part is not judged alone, and such a result gets several draws.
FEW_ELEMENTS = 8
# A spread below this share of the values is float32's own rounding, so the part counts as a constant.
CONSTANT_BELOW = 2**-21

# --- Drawn values

# A graph gets as many draws as make this many elements in all, and one with a result of few elements gets the most. An
# error over many elements is much the same at every draw, but that of one sum that cancels varies tenfold.
MOST_DRAWS = 5
ELEMENTS_OF_ALL_DRAWS = 2**22
# Random weights make some networks explode, and others chaotic. GraphNet's benchmark uses the last of these scales.
# None in between is tried: a network that is chaotic at 1 and dead at 0.5 passes there only by luck.
SMALLER_SCALES = (0.5, 0.2)
# These scales are tried where a signal fades below the dtype's range.
LARGER_SCALES = (2.0, 4.0)
# A larger sample is not tried on the benchmark's values, since drawing them would take minutes.
MOST_BENCHMARK_PARAMETERS = 10**9

# --- Causes of `unverified`

# Rounding activations too about doubles an error, so nothing passes if the weights alone take this share of the bound.
CHAOTIC_FROM = 0.5
# A result that the weights' rounding moves by this share of its own norm is noise, as a sum is that cancels exactly.
NOISE_FROM = 0.5

# --- Constants

# A magnitude from here on stands for infinity, as a mask's -3.4e38 does. Only its sign is compared.
INFINITE = 1e30
# Converters replace constants from HUGE up, which fill masks, and below TINY, which are an eps that float16 loses.
HUGE = 1e4
TINY = 1e-4
# Kernels that add in no fixed order move a result by themselves. A changed constant may move it this many times as far.
OVER_JITTER = 4

# --- What counts as converted

# With a smaller share of the FLOPs in the target dtype, a conversion is a token.
LEAST_LOW_FLOPS = 1 / 20
# Repair keeps at least this share of the FLOPs, and of the weights, in the target dtype.
LEAST_LOW_SHARE = 0.5

# --- The margins that repair leaves, since other values give other errors and peaks

# Repair also acts on an error above this share of what is allowed.
NEAR_MISS = 0.7
# Repair also widens a value within this factor of the end of the range.
RANGE_MARGIN = 4
# A part that errs this many times more than its floor is worth a few casts, even within the tolerance. A box of 12
# pixels at x = 900 is 4 pixels off in bfloat16, and 0.05 off if its anchor is added in float32.
FAR_ABOVE_THE_FLOOR = 15

# --- Compilers

# A second build gets matrices this many times as loud. A gelu by way of `exp` overflows there; at twice that, sound
# backends differ widely from eager too.
LOUDNESS = 8
# A backend has fallen back to eager if it gives eager's bits, and this share of eager's kernels still run. Under
# Inductor, about half do or fewer.
STILL_EAGER = 0.9
# A miss is confirmed on this many draws together. On one draw, eager's error in a part may be small by luck.
CONFIRMING_DRAWS = 12
# If a graph makes a choice, and under this share of the calls miss, a choice among near ties may be the cause.
RARE_MISSES = 0.5

# --- A user's model

# Such a model has no floor, since all that follows its matmuls is float32 already. A row or column is lost if it errs
# by this many tolerances of its own size. Faint channels behind a ReLU reach a few.
PART_TOLERANCES = 10
# The last matmuls stay wide if they take less than this share of the FLOPs and of the weights. In bfloat16, a
# reranker's 40 scores have only 15 distinct values.
LAST_MATMULS = 0.01
