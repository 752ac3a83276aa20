"""How tensors are made, and which operations launch much work, little, or none."""

from torchlint.libraries.library import words

DTYPE_BYTES = {
    **dict.fromkeys(words("bool uint8 int8"), 1),
    **dict.fromkeys(words("float16 bfloat16 int16 uint16"), 2),
    **dict.fromkeys(words("float32 int32 uint32"), 4),
    **dict.fromkeys(words("float64 int64 uint64 complex64"), 8),
    "complex128": 16,
}
DTYPE_ALIASES = {
    "half": "float16", "float": "float32", "double": "float64", "short": "int16", "int": "int32", "long": "int64",
    "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
CAST_METHODS = {**DTYPE_ALIASES, "bool": "bool", "bfloat16": "bfloat16", "byte": "uint8", "char": "int8"}
TYPED_CONSTRUCTORS = {
    "Tensor": "float32", "FloatTensor": "float32", "DoubleTensor": "float64", "HalfTensor": "float16",
    "LongTensor": "int64", "IntTensor": "int32", "ShortTensor": "int16", "ByteTensor": "uint8", "BoolTensor": "bool",
}  # fmt: skip

RANDOM_FACTORIES = words("rand randn randint randperm")
SHAPE_FACTORIES = RANDOM_FACTORIES | words("zeros ones empty full eye arange linspace logspace hann_window")
EXACT_FACTORIES = words("zeros ones empty eye")
"""These give the same values on any device and in any dtype."""
INTEGER_FACTORIES = words("randint randperm")
FLOAT_FACTORIES = words("rand randn zeros ones empty eye linspace logspace hann_window")
DATA_FACTORIES = words("tensor as_tensor asarray")

METADATA = words("shape ndim is_cuda requires_grad layout is_sparse itemsize nbytes training")
METADATA_METHODS = words("""
    size dim numel nelement ndimension stride element_size data_ptr is_contiguous is_floating_point is_pinned
    get_device is_complex keys num_nodes num_edges number_of_nodes number_of_edges
""")
VIEWS = words("""
    view view_as reshape reshape_as flatten unflatten squeeze squeeze_ unsqueeze unsqueeze_ permute transpose t expand
    expand_as narrow select chunk split unbind detach detach_ contiguous movedim swapaxes unfold diagonal
    requires_grad_ retain_grad record_stream register_hook share_memory_ values items get pop
""")
"""These launch nothing, or at most a copy."""
RESHAPES = words("""
    view view_as reshape reshape_as flatten unflatten squeeze squeeze_ unsqueeze unsqueeze_ permute transpose t movedim
    swapaxes expand_as detach detach_ contiguous clone flip
""")
"""These keep every element."""
FILLS = words("fill_ zero_ fill_diagonal_ uniform_ normal_ bernoulli_ random_")
ELEMENTWISE = words("triu tril add sub mul div pow neg abs exp log sqrt sin cos floor round clamp masked_fill")
"""Some of the operations whose result has their operands' shape."""
KEEPS_DTYPE = VIEWS | words("clone repeat flip roll cat stack concat index_select gather tile pin_memory")
ONLY_ON_TENSORS = words("unsqueeze permute contiguous detach pin_memory view_as expand_as softmax sigmoid clamp")
REDUCTIONS = words("sum mean max min norm std var any all argmax argmin prod median")
MASK_MAKERS = words("""
    eq ne gt ge lt le isnan isinf isfinite isclose isin logical_and logical_or logical_not logical_xor bool
""")
HEAVY = words("""
    matmul mm bmm baddbmm addmm einsum tensordot cdist linear bilinear conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d scaled_dot_product_attention grid_sample stft fft fft2 fftn rfft rfft2
    ifft ifft2 irfft spmm matrix_power grouped_mm scaled_mm scaled_grouped_mm
""")
OPERATIONS = (
    HEAVY
    | REDUCTIONS
    | MASK_MAKERS
    | KEEPS_DTYPE
    | frozenset(CAST_METHODS)
    | words("""
        abs add sub mul div pow neg exp log log2 log10 log1p sqrt rsqrt square sin cos tanh sigmoid relu softmax
        log_softmax logsumexp clamp clamp_min clamp_max clip round floor ceil sign topk sort argsort cumsum amax amin
        masked_fill where scatter scatter_add index_add fill zero normal uniform lerp triu tril dot type type_as
        new new_zeros new_ones new_full new_empty repeat_interleave multinomial reciprocal minimum maximum
        addcmul addcdiv cumprod erf expm1 fmod remainder floor_divide index_copy index_fill masked_scatter nan_to_num
        scatter_reduce take_along_dim trunc
    """)
)
"""Methods that show their receiver to be a tensor, and don't wait. In-place forms add an underscore."""

HOST_FUNCTIONS = words("""
    is_tensor is_floating_point is_grad_enabled numel manual_seed seed finfo iinfo Size get_default_dtype
    set_grad_enabled set_num_threads get_num_threads
""")
TENSOR_NAMESPACES = words("torch torch.nn.functional torch.linalg torch.fft torch.special torch.sparse")

MODES = words("no_grad inference_mode autocast")
"""Context managers and decorators that leave a function's arguments and result alone."""

NETWORK_SETUP = words("""
    eval train half float double bfloat16 requires_grad_ zero_grad apply share_memory load_state_dict fuse
""")
NETWORK_WEIGHTS = words("parameters named_parameters buffers state_dict")

TO_ARRAY = "numpy"
ARRAY_METHODS = words(f"{TO_ARRAY} astype")
"""These give arrays rather than their scalars."""
