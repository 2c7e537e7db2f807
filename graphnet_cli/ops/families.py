"""Functions by what they do to precision, under the names of `names.function_name`."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def each_rank(*patterns: str) -> frozenset[str]:
    return frozenset(pattern.format(rank) for pattern in patterns for rank in (1, 2, 3))


MATMULS = names(
    "linear bilinear matmul mm bmm mv dot vdot inner addmm addmv addbmm baddbmm einsum tensordot chain_matmul "
    "linalg_multi_dot linalg_vecdot"
)
CONVOLUTIONS = each_rank("conv{}d", "conv_transpose{}d") | names("convolution conv_tbc")
ATTENTION = names(
    "scaled_dot_product_attention multi_head_attention_forward native_multi_head_attention "
    "transformer_encoder_layer_fwd"
)
RECURRENT = names("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
HEAVY = MATMULS | CONVOLUTIONS | ATTENTION | RECURRENT

CASTS = names("to type type_as float double half bfloat16 long int short char byte bool to_copy")
POSITION_ORIGINS = names("arange range linspace logspace cumsum")
# Their tensor operand lends a shape and a dtype, never values.
LIKE_FACTORIES = names(
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like "
    "new_zeros new_ones new_empty new_full new_tensor"
)
FACTORIES = LIKE_FACTORIES | names(
    "zeros ones empty empty_strided full eye tensor as_tensor scalar_tensor arange range linspace logspace rand randn"
)
UNINITIALISED = names("empty empty_like new_empty empty_strided")
DROPOUTS = each_rank("dropout{}d") | names("dropout feature_dropout alpha_dropout feature_alpha_dropout")
RANDOM = names(
    "rand randn randint randperm rand_like randn_like randint_like normal uniform bernoulli multinomial poisson "
    "exponential cauchy geometric log_normal random gumbel_softmax rrelu native_dropout"
)

COMPARISONS = names("eq ne lt le gt ge")
# These take operands of any dtypes, and a 0-dim operand does not widen the result.
PROMOTING = COMPARISONS | names(
    "add sub rsub mul div floor_divide remainder fmod pow maximum minimum fmax fmin max min atan2 hypot "
    "addcmul addcdiv where cat stack copy masked_fill fill"
)
PERIODIC = names("sin cos tan")
ROUNDING = names("floor ceil round trunc frac floor_divide remainder fmod bucketize searchsorted item tolist")
REDUCTIONS = names(
    "sum nansum mean nanmean prod cumsum cumprod var std var_mean std_mean logsumexp norm linalg_norm "
    "linalg_vector_norm"
)
SQUARES = names("pow square")

REARRANGING = names(
    "getitem setitem index cat stack hstack vstack dstack column_stack clone contiguous copy repeat repeat_interleave "
    "tile flip fliplr flipud roll rot90 gather take take_along_dim index_select masked_select meshgrid "
    "broadcast_tensors pad where add_batch_dim remove_batch_dim"
)
ARITHMETIC = REARRANGING | names(
    "add sub rsub mul div neg pos abs pow square sqrt rsqrt reciprocal exp exp2 log log2 log10 log1p sign clamp "
    "clamp_min clamp_max maximum minimum max min outer addcmul addcdiv lerp floor ceil round trunc floor_divide "
    "remainder fmod cumsum"
)

# Where half arithmetic is sound and both CPU and CUDA have a kernel. Views need no entry.
FOLLOWING = (
    ARITHMETIC
    | PROMOTING
    | PERIODIC
    | ROUNDING
    | REDUCTIONS
    | DROPOUTS
    | each_rank("avg_pool{}d", "max_pool{}d", "adaptive_avg_pool{}d", "adaptive_max_pool{}d")
    | each_rank("max_pool{}d_with_indices", "upsample_nearest{}d")
    | names(
        "relu relu6 leaky_relu prelu elu selu celu gelu silu mish glu sigmoid log_sigmoid tanh softplus softsign "
        "hardtanh hardswish hardsigmoid hardshrink softshrink tanhshrink threshold softmax log_softmax softmin "
        "erf erfc expm1 asin acos atan sinh cosh logit logaddexp nan_to_num sgn "
        "layer_norm group_norm batch_norm instance_norm rms_norm normalize weight_norm cosine_similarity "
        "pairwise_distance embedding embedding_bag interpolate upsample upsample_bilinear2d pixel_shuffle "
        "pixel_unshuffle channel_shuffle unfold fold im2col col2im triu tril diag diag_embed zero cross linalg_cross "
        "index_put index_add index_copy index_fill masked_scatter scatter scatter_add scatter_reduce slice_scatter "
        "select_scatter amax amin aminmax argmax argmin topk sort argsort all any isnan isinf isfinite nonzero "
        "logical_and logical_or logical_not logical_xor addr"
    )
)

# These compare their operands' sizes with one another, and compute nothing from them.
SIZE_BLIND = COMPARISONS | names(
    "add sub rsub mul div pow neg abs square sqrt rsqrt reciprocal exp log sin cos erf clamp maximum minimum "
    "masked_fill relu relu6 leaky_relu elu gelu silu mish sigmoid tanh softplus hardtanh hardswish hardsigmoid "
    "softmax log_softmax dropout batch_norm layer_norm linear matmul bmm"
)

# A call to one of these reads a tensor's type, never its values.
TYPE_QUERIES = names("size sym_size sym_numel shape dim ndim ndimension numel nelement device dtype is_contiguous")
SHAPED_AS_OTHER = names("view_as reshape_as expand_as type_as to")
ASSERTIONS = names(
    "check check_is_size assert assert_scalar assert_async sym_constrain_range sym_constrain_range_for_size"
)
SCOPES = names("vmap_increment_nesting vmap_decrement_nesting enter_autocast exit_autocast")
# Nothing to do in an inference run.
INERT = names("set_grad_enabled log_api_usage_once FunctionCtx lazy_load_decompositions")

# Parameters that hold a value of the computation, as against a size or an axis.
VALUE_PARAMETERS = names(
    "input other exponent value fill_value data src s min max min_val max_val threshold nan posinf neginf"
)
FILLING = names(
    "full full_like new_full fill masked_fill index_fill scatter pad threshold where setitem tensor as_tensor "
    "new_tensor scalar_tensor"
)
BOUNDING = names("clamp clamp_min clamp_max hardtanh nan_to_num")
# They add their `eps` in the operands' dtype; the fused norms add theirs in float32.
EPS_IN_OPERAND_DTYPE = names("normalize cosine_similarity pairwise_distance logit")
