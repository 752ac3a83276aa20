"""A program sees its own writes, and the user's files stay as they were."""

import importlib.util
import os
import subprocess
import sys
import textwrap

import h5py
import pytest
from guarded import FILES, PRELUDE, assert_runs, run_guarded
from support import snapshot, write

from torchlint.verify.runtime.sandbox.native import LARGEST_COPY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

PROGRAMS = {
    "overwrite": "open('best.pt', 'w').write('new'); assert Path('best.pt').read_text() == 'new'",
    "append": "open('log.txt', 'a').write('two'); assert open('log.txt').read() == 'one\\ntwo'",
    "update": "open('log.txt', 'r+').write('O'); assert open('log.txt').read() == 'One\\n'",
    "descriptor": (
        "os.write(os.open('log.txt', os.O_WRONLY | os.O_TRUNC), b'x')\nassert os.path.getsize('log.txt') == 1"
    ),
    "remake_file": "os.remove('best.pt'); assert not Path('best.pt').exists(); open('best.pt', 'x').close()",
    "remake_folder": (
        "shutil.rmtree('runs'); assert 'runs' not in os.listdir(); os.mkdir('runs')\nassert not os.listdir('runs')"
    ),
    "new_folders": (
        "os.makedirs('runs/b/c'); Path('runs/b/c/d').touch()\nassert len(glob.glob('runs/**', recursive=True)) == 6"
    ),
    "walk": "Path('runs/n').touch(); assert sorted(p.name for p in Path('runs').rglob('*')) == ['a', 'events', 'n']",
    "replace": "Path('new').write_text('n'); os.replace('new', 'best.pt'); assert open('best.pt').read() == 'n'",
    "move_folder": (
        "shutil.move('runs', 'old')\nassert open('old/a/events').read() == 'events' and not os.path.isdir('runs')"
    ),
    "move_out": "shutil.move('best.pt', tempfile.mkdtemp()); assert not os.path.exists('best.pt')",
    "move_in": "os.replace(tempfile.mkstemp()[1], 'best.pt'); assert not os.path.getsize('best.pt')",
    "copy": (
        "shutil.copy2('log.txt', 'best.pt'); shutil.copytree('runs', 'more')\nassert os.listdir('more/a') == ['events']"
    ),
    "symlink": "os.symlink('best.pt', 'last'); open('last', 'w').write('x'); assert open('best.pt').read() == 'x'",
    "link_from_outside": (
        "p = tempfile.mkdtemp() + '/l'; os.symlink(os.path.abspath('best.pt'), p)\nopen(p, 'w').write('x')"
    ),
    "hard_link": "os.link('best.pt', 'same'); open('same', 'w').write('x'); assert open('best.pt').read() == 'x'",
    "change_folder": (
        "os.mkdir('n'); os.chdir('n'); open('f', 'w').close()\nassert open('../log.txt').read() == 'one\\n'"
    ),
    "temporary_here": "f = tempfile.NamedTemporaryFile(dir='.'); assert os.path.exists(f.name); f.close()",
    "child": (
        "subprocess.run([sys.executable, '-c', 'import os; os.remove(\"log.txt\")'])\n"
        "assert not os.path.exists('log.txt')"
    ),
    "errors": """
        create = lambda path: open(path, 'w')
        for action, path in [(os.mkdir, 'runs'), (os.rmdir, 'runs'), (os.remove, 'absent'), (create, 'no/f')]:
            try:
                action(path)
            except OSError:
                continue
            raise AssertionError(path)
    """,
    "torch": """
        import json, torch
        torch.save([7], 'best.pt')
        assert torch.load('best.pt', mmap=True) == [7]
        row, net = torch.ones(2), torch.nn.ReLU()
        for traced in (torch.jit.trace(net, row), torch.jit.trace(lambda x: x * 1, row), torch.jit.script(net)):
            traced.save('best.pt')
            assert torch.jit.load('best.pt')(row).sum() == 2
        traced._save_for_lite_interpreter('log.txt')
        torch.export.save(torch.export.export(net, (row,)), 'net.pt2')
        assert torch.export.load('net.pt2').module()(row).sum() == 2
        with torch.profiler.profile() as profile:
            net(row)
        os.mkdir('traces')
        profile.export_chrome_trace('traces/a.json')
        assert json.load(open('traces/a.json'))['traceEvents']
        os.mkdir('out')
        torch.distributed.init_process_group('gloo', f'file://{os.getcwd()}/out/meet', rank=0, world_size=1)
        torch.distributed.destroy_process_group()
    """,
}
LIBRARIES = {
    "early_imports": """
        import bz2, io, tarfile
        with bz2.open('best.pt', 'wb') as file: file.write(b'x')
        assert bz2.open('best.pt').read() == b'x'
        with tarfile.open('log.txt', 'w') as archive: archive.add('best.pt')
        io.FileIO('raw', 'w').write(b'y')
        assert open('raw').read() == 'y' and isinstance(open('raw', 'rb', 0), io.FileIO)
    """,
    "sqlite": """
        import sqlite3
        os.mkdir('new')
        with sqlite3.connect('new/a.db') as base: base.execute('create table t (x)')
        assert sqlite3.connect('new/a.db').execute('select * from t').fetchall() == []
    """,
    "h5py": """
        import h5py
        os.makedirs('new/folder')
        for path in ('best.pt', 'new/folder/a.h5'):
            with h5py.File(path, 'w') as file: file['a'] = [1]
            with h5py.File(Path(path), mode='a') as file: file['b'] = [2]
            assert list(h5py.File(path)) == ['a', 'b']
        h5py.File('fresh.h5', 'x').close()
    """,
    "safetensors": """
        import numpy, safetensors.numpy
        os.mkdir('new')
        for path in ('best.pt', 'new/a.safetensors'):
            safetensors.numpy.save_file({'w': numpy.ones(2)}, path)
            with safetensors.safe_open(path, 'np') as file:
                assert list(file.keys()) == ['w'] and isinstance(file, safetensors.safe_open)
    """,
    "opencv": """
        import cv2, numpy
        os.mkdir('new')
        frame = numpy.zeros((16, 16, 3), 'uint8')
        assert cv2.imwrite('new/a.png', frame) and cv2.imread('new/a.png').shape == frame.shape
        video = cv2.VideoWriter('new/a.avi', cv2.VideoWriter.fourcc(*'MJPG'), 1, (16, 16))
        video.write(frame); video.release()
        assert cv2.VideoCapture('new/a.avi').read()[0]
    """,
    "memmap": """
        import numpy
        first = numpy.memmap('best.pt', offset=1)
        first[0] = ord('E'); first[1:2] += 1
        assert open('best.pt').read() == 'wEjghts' and numpy.memmap('best.pt')[1] == ord('E')
        second = numpy.memmap('log.txt')
        numpy.copyto(numpy.asarray(second), 65); second.flush()
        assert open('log.txt').read() == 'AAAA'
        assert len(numpy.memmap('runs/a/events', shape=100)) == 100
        numpy.lib.format.open_memmap('a.npy', 'w+', shape=(2,))[:] = 3
        assert numpy.load('a.npy', 'r+').sum() == 6
    """,
    "parquet": """
        import pandas
        os.mkdir('new')
        pandas.DataFrame({'a': [1]}).to_parquet('new/a.parquet')
        assert pandas.read_parquet('new/a.parquet').a[0] == 1
    """,
    "arrow": """
        import pyarrow as pa, pyarrow.csv, pyarrow.dataset, pyarrow.feather, pyarrow.json, pyarrow.parquet
        os.mkdir('new')
        table = pa.table({'a': [1]})
        with pa.ipc.new_file('new/a', table.schema) as file: file.write(table)
        assert pa.ipc.open_file('new/a').read_all() == pa.ipc.open_file(pa.memory_map('new/a')).read_all() == table
        with pa.ipc.new_stream('best.pt', table.schema) as file: file.write(table)
        assert pa.ipc.open_stream('best.pt').read_all() == table
        with pa.output_stream('new/b') as file: file.write(b'{"a": 1}')
        assert pa.json.read_json('new/b') == table and pa.input_stream('new/b').read(1) == b'{'
        pa.create_memory_map('new/c', 1).write(b'x'); assert open('new/c').read() == 'x'
        pa.csv.write_csv(table, 'new/d'); assert pa.csv.read_csv('new/d') == table
        pa.feather.write_feather(table, 'new/e'); assert pa.feather.read_table('new/e') == table
        pa.parquet.write_table(table, 'new/f')
        assert pa.parquet.ParquetFile('new/f').read() == pa.dataset.dataset('new/f').to_table() == table
    """,
    "tokenizers": """
        import sentencepiece, io
        from tokenizers import Tokenizer, models
        os.mkdir('new')
        made = Tokenizer(models.WordLevel({'a': 0}, unk_token='a'))
        for path in ('best.pt', 'new/tokenizer.json'):
            made.save(path)
            assert Tokenizer.from_file(path).get_vocab() == made.from_file(path).get_vocab() == {'a': 0}
        assert [open(each).read() for each in made.model.save('runs')] == ['{"a":0}']
        with open('new/a.model', 'wb') as file:
            options = dict(model_type='char', minloglevel=2)
            sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(['ab']), model_writer=file, **options)
        assert sentencepiece.SentencePieceProcessor('new/a.model').encode('a')
    """,
    "sound": """
        import soundfile
        os.mkdir('new')
        soundfile.write('new/a.wav', [0.0] * 8, 8000); assert len(soundfile.read('new/a.wav')[0]) == 8
    """,
    "lmdb": """
        import lmdb
        with lmdb.open('new') as base, base.begin(write=True) as change: change.put(b'k', b'v')
        assert lmdb.open('new', readonly=True).begin().get(b'k') == b'v'
    """,
    "through_new_places": """
        os.symlink('runs', 'link'); assert glob.glob('link/*/*') == ['link/a/events']
        os.makedirs('out/1'); os.chdir('out/1'); assert glob.glob('../../runs/*/*') == ['../../runs/a/events']
        assert shutil.disk_usage('.').total and shutil.disk_usage('../1').total
    """,
    "rename_while_open": """
        with open('new', 'w') as file: file.write('late'); os.replace('new', 'log.txt')
        assert open('log.txt').read() == 'late'
    """,
    "new_module": """
        Path('made.py').write_text('x = 1')
        import importlib; importlib.invalidate_caches()
        import made
        subprocess.run([sys.executable, 'made.py'], check=True)
    """,
    "pickled_functions": """
        import pickle, sqlite3, torch
        for each in (open, os.stat, torch.load, torch.save, torch.jit.load, sqlite3.connect, shutil.rmtree):
            assert pickle.loads(pickle.dumps(each)) is each
    """,
    "child_in_new_folder": "os.mkdir('n'); subprocess.run([sys.executable, '-c', 'pass'], cwd='n', check=True)",
}


@pytest.mark.parametrize("name", {**PROGRAMS, **LIBRARIES})
def test_the_program_works_with_no_guard(tmp_path, name):
    code = PRELUDE + textwrap.dedent({**PROGRAMS, **LIBRARIES}[name])
    assert subprocess.run([sys.executable, "-c", code], cwd=write(tmp_path, FILES)).returncode == 0


@pytest.mark.parametrize("name", {**PROGRAMS, **LIBRARIES})
def test_the_program_works_and_changes_nothing(tmp_path, kernel, name):
    before = snapshot(write(tmp_path / "project", FILES))
    assert_runs(tmp_path / "project", {**PROGRAMS, **LIBRARIES}[name])
    assert snapshot(tmp_path / "project") == before


def test_datasets_reads_what_it_has_written_and_what_was_there(tmp_path, home):
    import datasets
    import lmdb

    datasets.Dataset.from_dict({"x": range(9)}).save_to_disk(write(tmp_path, {"a.csv": "x\n1\n"}) / "old")
    with lmdb.open(str(tmp_path / "keys")) as base, base.begin(write=True) as change:
        change.put(b"k", b"v")
    before = snapshot(tmp_path)
    code = """
        import datasets, lmdb
        datasets.load_from_disk('old').map(lambda row: {'y': row['x'] + 1}).save_to_disk('out/new')
        assert datasets.load_from_disk('out/new').map(lambda row: {'z': row['y']}, num_proc=2)[8]['z'] == 9
        assert datasets.load_from_disk('out/new', keep_in_memory=True)[0]['y'] == 1
        assert datasets.load_dataset('csv', data_files='a.csv')['train'][0] == {'x': 1}
        assert lmdb.open('keys', readonly=True).begin().get(b'k') == b'v'
    """
    assert_runs(tmp_path, code)
    assert (snapshot(tmp_path), snapshot(home)) == (before, {})


@pytest.mark.parametrize(
    ("package", "code"),
    [
        ("faiss", "faiss.write_index(faiss.IndexFlatL2(3), 'best.pt'); assert faiss.read_index('best.pt').d == 3"),
        (
            "torchvision",
            "import torch; torchvision.io.write_png(torch.zeros(3, 2, 2, dtype=torch.uint8), 'best.pt')\n"
            "assert torchvision.io.decode_image('best.pt').shape == torchvision.io.read_image('best.pt').shape",
        ),
        (
            "onnxruntime",
            "import onnx.parser as text; graph = '<ir_version: 8, opset_import: [\"\": 13]> g (float x) => (float y)'\n"
            "Path('best.pt').write_bytes(text.parse_model(graph + '{ y = Relu(x) }').SerializeToString())\n"
            "assert onnxruntime.InferenceSession('best.pt').get_inputs()[0].name == 'x'",
        ),
    ],
    ids=lambda each: each[:11],
)
def test_a_library_that_may_be_installed_reads_what_was_written(tmp_path, package, code):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    before = snapshot(write(tmp_path, FILES))
    assert_runs(tmp_path, f"import {package}\n{code}")
    assert snapshot(tmp_path) == before


def test_a_data_set_that_is_only_read_is_not_copied(tmp_path):
    with h5py.File(write(tmp_path, {"a.bin": b"\1" * 2**20}) / "a.h5", "w") as file:
        file["a"] = [7]
    os.truncate(tmp_path / "a.h5", LARGEST_COPY + 1)
    with open(tmp_path / "huge.bin", "wb") as file:
        file.truncate(2**40)
    code = """
        import h5py, numpy
        assert numpy.memmap('a.bin').sum() == 2**20 and numpy.memmap('huge.bin')[-1] == 0
        assert h5py.File('a.h5', 'a')['a'][0] == 7
    """
    run = run_guarded(tmp_path, textwrap.dedent(code))
    assert (run.ending, run.redirected) == ("ended", [])


def test_what_was_redirected_is_listed(tmp_path):
    run = run_guarded(write(tmp_path, FILES), "shutil.rmtree('runs'); open('best.pt', 'w'); open('new', 'w')")
    assert [os.path.basename(each) for each in run.redirected] == ["runs", "best.pt"]


def test_trackers_are_switched_off(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", "a real run")
    code = """
        wanted = {'WANDB_MODE': 'disabled', 'COMET_AUTO_LOG_DISABLE': '1', 'MLFLOW_ALLOW_FILE_STORE': 'true'}
        assert wanted.items() <= os.environ.items() and 'MLFLOW_RUN_ID' not in os.environ
        assert os.environ['MLFLOW_TRACKING_URI'].startswith('file://' + os.path.dirname(tempfile.gettempdir()))
    """
    assert run_guarded(write(tmp_path, {}), textwrap.dedent(code)).ending == "ended"


def test_litlogger_is_switched_off(tmp_path):
    """The stand-in has the real package's layout, and the job makes the calls that Lightning's `LitLogger` does."""
    package = {
        "litlogger/__init__.py": "from .experiment import Experiment\nfrom .init import init\nexperiment = None",
        "litlogger/experiment.py": "class Experiment:\n    def __init__(self, **options):\n        exit('logs in')",
        "litlogger/init.py": "from litlogger.experiment import Experiment\ninit = lambda: Experiment()",
    }
    code = """
        import litlogger
        for experiment in (litlogger.Experiment(name='a', save_logs=True), litlogger.init()):
            experiment.print_url(); experiment['loss'].append(1, step=0); experiment['rate'] = '1'
            experiment.finalize('success')
    """
    assert_runs(write(tmp_path, package), code)
