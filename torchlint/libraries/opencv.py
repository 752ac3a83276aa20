"""OpenCV."""

from torchlint.libraries.library import IMAGE, VIDEO, Library, Names, words

LIBRARY = Library(
    packages=words("cv2"),
    conventional_names={"cv2": "cv2"},
    array_functions=Names("cv2.*"),
    array_makers=Names("cv2.imread cv2.resize cv2.cvtColor"),
    keeps_dtype=Names("cv2.resize cv2.cvtColor cv2.flip"),
    byte_readers=Names("cv2.imread"),
    readers={IMAGE: Names("cv2.imread cv2.imdecode cv2.imreadmulti"), VIDEO: Names("cv2.VideoCapture")},
    shared_handles=Names("cv2.VideoCapture"),
    windows={0: Names("cv2.waitKey")},
)
