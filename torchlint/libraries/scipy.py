"""SciPy, scikit-image and scikit-learn."""

from torchlint.libraries.library import AUDIO, FILE, IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("scipy skimage sklearn joblib"),
    host_functions=Names("sklearn.metrics.*"),
    array_functions=Names("scipy.* skimage.* !scipy.io.loadmat"),
    readers={
        IMAGE: Names("skimage.io.imread scipy.misc.imread scipy.ndimage.imread"),
        AUDIO: Names("scipy.io.wavfile.read"),
        FILE: Names("scipy.io.loadmat scipy.sparse.load_npz joblib.load"),
    },
)
