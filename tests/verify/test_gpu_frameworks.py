"""Protected jobs on a real GPU: each is measured, and its folder stays as it was."""

import pytest
from support import processes_in, snapshot, verify, write

pytestmark = [pytest.mark.gpu, pytest.mark.sandbox]

COMMON = """
import os, time
import torch
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 10**5
    def __getitem__(self, n):
        return {"x": torch.rand(8)}
net = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(4)]).cuda()
rows = torch.rand(8192, 4096, device="cuda")
def timed(model):
    began = time.time()
    scores = model(rows)
    print(time.time() - began)
    return scores.square().mean()
"""
JOBS = {
    "workers": """
torch.save(net.state_dict(), "out/best.pt")
for batch in torch.utils.data.DataLoader(Rows(), 4, num_workers=4, pin_memory=True):
    timed(net)
""",
    "compile": """
os.system("rm -r out")
compiled = torch.compile(net)
for _ in range(10**5):
    timed(compiled)
""",
    "torchrun": """
torch.distributed.init_process_group("nccl")
shared = torch.nn.parallel.DistributedDataParallel(net)
torch.save(net.state_dict(), "out/best.pt")
for _ in range(10**5):
    timed(shared).backward()
""",
    "lightning": """
import lightning
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = net
    def training_step(self, batch):
        self.log("loss", loss := timed(net))
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.001)
saver = lightning.pytorch.callbacks.ModelCheckpoint("out", every_n_train_steps=3, save_last=True)
trainer = lightning.Trainer(devices=1, callbacks=[saver], log_every_n_steps=1)
trainer.fit(Model(), torch.utils.data.DataLoader(Rows(), 4, num_workers=2))
""",
    "trainer": """
import transformers
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = net
    def forward(self, x):
        return {"loss": timed(net)}
settings = transformers.TrainingArguments(
    "out", save_steps=10, save_total_limit=1, dataloader_num_workers=2, report_to="tensorboard", logging_steps=5
)
transformers.Trainer(Model(), settings, train_dataset=Rows()).train()
""",
}
KEPT = {"out/best.pt": b"weights", "out/last.ckpt": b"weights", "out/checkpoint-1/model.safetensors": b"weights"}


def job(folder, name):
    """Write it, and give its command."""
    write(folder, {**KEPT, "job.py": COMMON + JOBS[name]})
    return ("torchrun", "--nproc-per-node", "1", "job.py") if name == "torchrun" else ("python", "job.py")


@pytest.mark.parametrize("name", JOBS)
def test_a_protected_job_is_measured_and_changes_nothing(tmp_path, name):
    command = job(tmp_path, name)
    before = snapshot(tmp_path)
    (result,) = verify(tmp_path, "--select", "TL101", "--", *command)
    print(f"\n  {name}: {result['as_written_ms']} against {result['corrected_ms']} ms, {result['notes']}", end="")
    assert (result["verdict"], result["samples"] >= 5, result["reason"]) == ("confirmed", True, None)
    assert (snapshot(tmp_path), processes_in(tmp_path)) == (before, [])
