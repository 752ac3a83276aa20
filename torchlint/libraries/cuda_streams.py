"""PyTorch's streams, which every backend offers under the same names."""

from torchlint.libraries.library import Names, words


def _of_any_backend(text: str) -> Names:
    return Names(" ".join(f"torch.*.{each}" for each in text.split()) + " !torch.cpu.* !torch.ops.*")


STREAM_CLASSES = Names("torch.Stream") | _of_any_backend("Stream")
NEW_STREAM_PARAMETERS = words("device priority")
"""With any other, the object stands for a stream that exists already."""
CURRENT_STREAM = _of_any_backend("current_stream")
DEFAULT_STREAM = _of_any_backend("default_stream")
STREAM_MANAGERS = _of_any_backend("stream StreamContext")
STREAM_SETTERS = _of_any_backend("set_stream")
OTHER_SWITCHES = _of_any_backend("graph ExternalStream get_stream_from_external")
"""As managers, these too change the current stream."""
ENTERING_METHODS = words("__enter__ enter_context")

STREAM_WAITS = words("wait_stream wait_event")
"""The receiver waits. An event's `wait` is given the stream that does."""
HOST_WAITS = words("synchronize query sleep")
"""Polling and sleeping let the GPU catch up, too."""
BOOKKEEPING = Names("""
    torch.cuda.* torch.xpu.* torch.accelerator.* torch.Event torch.Stream torch.amp.* torch.*.record_function
    !torch.*._* !torch.cuda.comm.* !torch.cuda.nccl.*
""")
"""These launch nothing."""
