"""Fused attention kernels."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("flash_attn flash_attn_interface xformers sageattention"),
    kernels=Names("flash_attn.*flash_attn_*func flash_attn.*flash_attn_with_kvcache flash_attn_interface.flash_attn_*")
    | Names("xformers.ops.*memory_efficient_attention* sageattention.sageattn*"),
)
