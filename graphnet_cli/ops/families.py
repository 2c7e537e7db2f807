"""Group functions by what they do to precision, under the names that `names.function_name` gives.

These tables hold what torch cannot say of a function. What it can say is in `kernels`.
"""

from graphnet_cli.ops.kernels import operators_like


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MATMULS = operators_like("(add)?(mm|bmm|mv)|baddbmm|addmm_activation|(bi|tri)?linear|(linear|matmul)_backward") | names(
    "matmul dot vdot inner einsum tensordot chain_matmul linalg_multi_dot linalg_vecdot grouped_mm"
)
CONVOLUTIONS = operators_like("(?!.*reorder).*conv(?!ert).*")
ATTENTION = operators_like(".*attention.*") | names("multi_head_attention_forward transformer_encoder_layer_fwd")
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

# A call to one of these reads a tensor's type, never its values.
TYPE_QUERIES = names(
    "size sym_size sym_numel shape dim ndim ndimension numel nelement device dtype is_contiguous assert_tensor_metadata"
)
SHAPED_AS_OTHER = names("view_as reshape_as expand_as type_as to")
ASSERTIONS = operators_like("assert_.*|sym_constrain_range.*|linalg_check_errors") | names("check check_is_size assert")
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
