"""Running a training step at true size on torch's `meta` device, and counting its memory."""

import weakref
from contextlib import nullcontext

import torch
import transformers
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


class PeakMemory(TorchDispatchMode):
    """The most bytes that `meta` tensors held at once. Values read from them are ones."""

    def __init__(self, *held):
        super().__init__()
        self._sizes, self._now, self.peak = {}, 0, 0
        self._count(held)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is aten._local_scalar_dense.default and args[0].is_meta:
            return torch.ones((), dtype=args[0].dtype).item()
        to_cpu = function is aten._to_copy.default and str(kwargs.get("device")) == "cpu"
        if to_cpu and args[0].is_meta:
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        result = function(*args, **kwargs)
        self._count(result)
        return result

    def _count(self, tensors):
        for tensor in tree_leaves(tensors):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                storage = tensor.untyped_storage()
                if (key := id(storage)) not in self._sizes:
                    self._sizes[key] = storage.nbytes()
                    self._now += storage.nbytes()
                    weakref.finalize(storage, self._free, key)
        self.peak = max(self.peak, self._now)

    def _free(self, key):
        self._now -= self._sizes.pop(key)


def as_on_a_gpu(patch):
    """What `meta` lacks of a card: weights, bf16 autocast, and attention that keeps no scores."""
    linear = functional.linear

    def from_config(cls, name, dtype, **_):
        with torch.device("meta"):
            return cls.from_config(transformers.AutoConfig.from_pretrained(name), dtype=dtype)

    def autocast_linear(x, weight, bias=None):
        if weight.shape[0] == 4:  # the reward's head is outside autocast
            return linear(x, weight, bias)
        return linear(x.bfloat16(), weight.bfloat16(), None if bias is None else bias.bfloat16())

    def fused_attention(query, key, value, **_):
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
        return aten._scaled_dot_product_flash_attention(query, key, value)[0]

    for kind in (transformers.AutoModel, transformers.AutoModelForCausalLM):
        patch.setattr(kind, "from_pretrained", classmethod(from_config))
    patch.setattr(functional, "linear", autocast_linear)
    patch.setattr(functional, "scaled_dot_product_attention", fused_attention)
    patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    patch.setattr(torch.cuda, "is_bf16_supported", lambda _: True)
