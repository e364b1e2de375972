"""1,000 steps of batch 8 on iris, 4-6-3, under CPython: the float form against scikit-learn."""

import warnings
from timeit import repeat

from sklearn.datasets import load_iris
from sklearn.neural_network import MLPClassifier

import micronn

xs, ys = (part[35:115].tolist() for part in load_iris(return_X_y=True))  # of all three species
peer = MLPClassifier(6, batch_size=8, learning_rate_init=0.01, max_iter=100, n_iter_no_change=100)

warnings.simplefilter("ignore")  # 100 epochs of 10 steps are the point, not convergence
for name, fit in {
    "micronn": lambda: micronn.Network([4, 6, 3]).fit(xs, ys, steps=1000, batch_size=8),
    "scikit-learn": lambda: peer.fit(xs, ys),
}.items():
    print(f"{name}: {min(repeat(fit, number=1, repeat=9)):.3f} s")
