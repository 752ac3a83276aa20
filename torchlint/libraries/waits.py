"""Which of PyTorch's and Python's operations make the host wait. A test holds this to the measured table."""

from torchlint.libraries.library import words

DOWNLOAD_METHODS = words("item tolist cpu numpy")
"""These wait whatever the receiver is, unless it is known to be on the host."""

WAITING_OPERATIONS = words("""
    nonzero argwhere masked_select unique unique_consecutive bincount histc allclose equal inv inverse solve svd
    eigh eig pinv cholesky lstsq is_nonzero eigvals eigvalsh svdvals lu_factor matrix_rank matrix_exp ctc_loss istft
""")
"""As methods or as `torch` functions: the result's size, or an error check, is read on the host."""

READS_ITS_ARGUMENTS = words("float int bool str repr print format round range")
COMPARES_ITS_ARGUMENTS = words("max min sorted any all")
LOG_METHODS = words("info warning warn error critical exception")
"""`debug` is not among them: below the logger's level, arguments are never formatted."""

HARMLESS_METHODS = words("""
    append extend insert add appendleft setdefault pop get items values keys clear copy debug zero_grad scale
    unscale_ record wait query wait_stream wait_event put no_sync save_for_backward mark_dirty mark_non_differentiable
""")
"""Methods that may be handed a GPU tensor without reading it."""
