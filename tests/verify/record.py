"""Record the jobs in `recordings/` again, or those that are named. Needs a GPU."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from support import run, write

FOLDER = Path(__file__).with_name("recordings")
TWO_RANKS = ("torchrun", "--standalone", "--nproc-per-node", "2")
STARTS_A_LINE = r' (\{"@": "(?!Line|Work|Place|State|Kind|Origin|Remedy))'


def record(job):
    with tempfile.TemporaryDirectory() as folder:
        project = write(Path(folder).resolve(), {})
        shutil.copy(job, project / "job.py")
        shutil.copy(FOLDER / "steps" / "photos.py", project)
        launcher = TWO_RANKS if "distributed" in job.read_text() else ("python",)
        done = run(project, "--isolated", "--verify", "--verbose", "--", *launcher, "job.py")
    kept = Path(re.search(r"the recording is kept in (.*)", done.stderr)[1])
    recording = json.loads(
        kept.read_text().replace(str(project), "/project"), parse_float=lambda ms: float(f"{float(ms):.4g}")
    )
    job.with_suffix(".json").write_text(re.sub(STARTS_A_LINE, r"\n\1", json.dumps(recording)) + "\n")
    kept.unlink()
    print(f"== {job.stem}\n{done.stdout}", flush=True)


if __name__ == "__main__":
    for each in sorted(FOLDER.rglob("*.py")):
        if each.stem in sys.argv[1:] or (len(sys.argv) == 1 and each.with_suffix(".json").exists()):
            record(each)
