"""The shapes of transformer models: what to count, read from Hugging Face configs."""

from myriad_hwsim.models.builtin_shapes import builtin_config, builtin_names, builtin_shape
from myriad_hwsim.models.config import read_shape
from myriad_hwsim.models.shape import Experts, LatentAttention, Matrix, ModelShape, Split

__all__ = [
    "Experts",
    "LatentAttention",
    "Matrix",
    "ModelShape",
    "Split",
    "builtin_config",
    "builtin_names",
    "builtin_shape",
    "read_shape",
]
