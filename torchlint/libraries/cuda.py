"""NVIDIA's GPUs, and AMD's under ROCm."""

from torchlint.libraries.library import Backend, Library, Names

CUDA = Backend("cuda", "torch.cuda.is_available")

LIBRARY = Library(
    backends=(CUDA,),
    synchronizers=Names("torch.cuda.synchronize torch._C._cuda_synchronize torch.cuda.graph"),
)
