"""NumPy."""

from torchlint.libraries.library import FILE, Library, Names, words

SHAPE_ARGUMENTS = {
    **dict.fromkeys(words("numpy.zeros numpy.ones numpy.empty numpy.random.random"), 0),
    **dict.fromkeys(words("numpy.random.normal numpy.random.uniform"), 2),
    **dict.fromkeys(words("numpy.random.rand numpy.random.randn")),
}
"""Where each takes its shape; None if every argument is a size. They make float64, unless a dtype follows."""

LIBRARY = Library(
    packages=words("numpy"),
    never_shadowed=words("numpy"),
    conventional_names={"np": "numpy"},
    array_functions=Names("numpy.* !numpy.load !numpy.random.default_rng"),
    array_makers=Names.under(
        "numpy",
        """
        array asarray ascontiguousarray zeros ones full empty zeros_like ones_like eye arange linspace stack vstack
        hstack concatenate pad tile repeat transpose reshape expand_dims frombuffer fromfile loadtxt load
        """,
    ),
    keeps_dtype=Names.under("numpy", "array asarray stack concatenate ascontiguousarray transpose expand_dims"),
    array_generators=Names("numpy.random.default_rng"),
    dtype_modules=words("numpy"),
    readers={FILE: Names.under("numpy", "load loadtxt fromfile genfromtxt")},
    random_generators=Names.under("numpy.random", "default_rng RandomState Generator"),
    random_draws=Names("numpy.random.[a-z]* !*.seed !*.shuffle !*.permutation !*.default_rng"),
)
