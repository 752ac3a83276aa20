"""Progress bars."""

from torchlint.libraries.library import Library, Names, words

_BARS = Names("tqdm.tqdm tqdm.*.tqdm tqdm.tqdm_notebook rich.progress.track progressbar.progressbar")

LIBRARY = Library(
    packages=words("tqdm rich progressbar"),
    conventional_names={"tqdm": "tqdm.tqdm", "trange": "tqdm.trange"},
    harmless=Names("tqdm tqdm.*"),
    ranges=Names("tqdm.trange tqdm.*.trange"),
    pass_through=_BARS,
    progress_bars=_BARS,
)
