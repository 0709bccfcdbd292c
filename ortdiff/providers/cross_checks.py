"""The cross-checks that would change nothing on a provider, and so would pass whatever the truth."""

from ortdiff.model.recording import Role
from ortdiff.providers.model import Provider

_INAPPLICABLE = {
    # It registers its own arena before CUDA's, and has no option for how that grows.
    "TensorrtExecutionProvider": (Role.GPU_ARENA_EXACT,),
    # ORT turns the memory pattern off for these, since their buffers cannot be addressed by the byte.
    "DmlExecutionProvider": (Role.PATTERN_OFF,),
    "WebGpuExecutionProvider": (Role.PATTERN_OFF,),
}


def inapplicable_cross_checks(provider: Provider) -> tuple[Role, ...]:
    return _INAPPLICABLE.get(provider.ort_name, ())
