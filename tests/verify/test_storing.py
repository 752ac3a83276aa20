"""The files that a running job keeps open for its records."""

import os

from torchlint.verify.runtime.records import Deadline
from torchlint.verify.runtime.storing import OpenFiles, load


def test_only_the_first_claim_of_a_name_succeeds(tmp_path):
    one, other = OpenFiles(str(tmp_path)), OpenFiles(str(tmp_path))
    assert [each.claim("a") for each in (one, other, one)] == [True, False, False]
    assert load(str(tmp_path), Deadline, "a") is None


def test_many_records_take_few_descriptors_and_lose_nothing(tmp_path):
    files, before = OpenFiles(str(tmp_path)), len(os.listdir("/dev/fd"))
    for at in range(400):
        files.save(Deadline(at), str(at % 200))
    assert len(os.listdir("/dev/fd")) - before < 20
    assert [load(str(tmp_path), Deadline, str(name)).at for name in range(200)] == list(range(200, 400))
