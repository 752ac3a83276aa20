"""What makes the host wait for queued GPU work. `tests/test_waits.py` holds this to the measured table."""

from torchlint.knowledge import words

SYNCHRONIZERS = words("""
    torch.cuda.synchronize torch.accelerator.synchronize torch.distributed.barrier torch._C._cuda_synchronize
    torch.cuda.graph triton.testing.do_bench
""")

DOWNLOAD_METHODS = words("item tolist cpu numpy")
"""These wait whatever the receiver is, unless it is known to be on the host."""

WAITING_OPERATIONS = words("""
    nonzero argwhere masked_select unique unique_consecutive bincount histc allclose equal inv inverse solve svd
    eigh eig pinv cholesky lstsq is_nonzero
""")
"""As methods or as `torch` functions: the result's size, or an error check, is read on the host."""

WAITING_FUNCTIONS = words("""
    torch.save torchvision.ops.nms torchvision.ops.batched_nms torchvision.ops.boxes.nms
    torchvision.ops.boxes.batched_nms torchvision.utils.save_image torch.testing.assert_close torch.onnx.export
""")
WAITING_METHODS = words("generate get_scale save_pretrained wait_for_everyone")

READS_ITS_ARGUMENTS = words("float int bool str repr print format round range")
COMPARES_ITS_ARGUMENTS = words("max min sorted any all")
LOG_METHODS = words("info warning warn error critical exception")
"""`debug` is not among them: below the logger's level, arguments are never formatted."""

HARMLESS_METHODS = words("""
    append extend insert add appendleft setdefault pop get items values keys clear copy debug zero_grad scale
    unscale_ record wait query wait_stream wait_event put
""")
HARMLESS_PACKAGES = words("builtins copy functools itertools collections contextlib gc einops os tqdm time typing")
"""Calls that may be handed a GPU tensor without reading it."""
