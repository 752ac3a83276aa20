"""The standard library."""

from torchlint.libraries.library import AUDIO, FILE, Library, Names, words

TIMEIT_FUNCTIONS = Names("timeit.timeit timeit.repeat")
TIMEIT_METHODS = words("timeit repeat autorange")
BUILTINS_WITH_CALLBACKS = words("map filter sorted min max iter")
RUNS_THROUGH = {**dict.fromkeys(words("next iter enumerate zip islice cycle chain"), 0), "map": 1, "filter": 1}
"""The builtins and `itertools` functions that take items from an iterable, with its position."""

LIBRARY = Library(
    never_shadowed=words("time timeit datetime os sys functools itertools argparse contextlib gc"),
    conventional_names={
        **{name: name for name in words("time timeit datetime argparse functools itertools os gc")},
        "partial": "functools.partial",
        "cycle": "itertools.cycle",
        "perf_counter": "time.perf_counter",
        "default_timer": "timeit.default_timer",
        "contextmanager": "contextlib.contextmanager",
    },
    # `time` and `datetime.now` are how pasted code calls them.
    clocks=Names("""
        time.time time.time_ns time.perf_counter time.perf_counter_ns time.monotonic time.monotonic_ns time.clock
        timeit.default_timer timeit.time.time timeit.time.perf_counter datetime.datetime.now datetime.datetime.utcnow
        time datetime.now datetime.utcnow
    """),
    harmless=Names(
        "builtins.* copy.* functools.* itertools.* collections.* contextlib.* gc.* os.* time time.* typing.*"
    ),
    ranges=Names("builtins.range"),
    shared_memory=Names("multiprocessing.*"),
    counters=Names("itertools.count"),
    joiners=Names("builtins.zip builtins.map itertools.chain itertools.zip_longest"),
    handler_methods=words("do_GET do_POST do_PUT"),
    pass_through=Names("""
        copy.copy copy.deepcopy builtins.iter builtins.reversed builtins.sorted builtins.list builtins.tuple
        itertools.cycle itertools.islice
    """),
    host_functions=Names("math.* random.* os.path.* statistics.*"),
    core_counts=Names("os.cpu_count os.process_cpu_count multiprocessing.cpu_count"),
    name_lookups=Names("importlib.import_module builtins.__import__ builtins.globals pydoc.locate"),
    settings_containers=Names("*.Namespace *.SimpleNamespace"),
    readers={
        FILE: Names("""
            builtins.open io.open codecs.open gzip.open bz2.open lzma.open xml.etree.ElementTree.parse
            xml.etree.cElementTree.parse
        """),
        AUDIO: Names("wave.open"),
    },
    reader_methods=words("read_text read_bytes"),
    shared_handles=Names("builtins.open io.open gzip.open zipfile.ZipFile tarfile.open"),
    handle_reads=words("read readline readlines readinto read_direct open extractfile"),
    process_contexts=Names("multiprocessing.get_context"),
    random_draws=Names("random.[a-z]* secrets.* os.urandom uuid.uuid4 !random.seed !random.shuffle"),
    random_generators=Names("random.Random"),
    slow_calls=Names("""
        subprocess.* os.system os.popen os.read os.pread time.sleep urllib.request.* http.* ftplib.* socket.*
        sqlite3.* shelve.* dbm.* mmap.* linecache.* shutil.*
    """),
    live_sources=Names("*Queue socket.*"),
    windows={None: Names("builtins.input")},
    test_bases=words("TestCase IsolatedAsyncioTestCase"),
    config_loaders=Names("json.load tomllib.load"),
    record_decorators=words("dataclass"),
    field_makers=words("field"),
)
