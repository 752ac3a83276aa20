"""Matplotlib."""

from torchlint.libraries.library import IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("matplotlib pylab"),
    readers={IMAGE: Names("matplotlib.pyplot.imread matplotlib.image.imread")},
    windows={True: Names("matplotlib.pyplot.show pylab.show")},
)
