"""A perceptron with two hidden layers of ReLUs, trained by Adam (Kingma and Ba, ICLR 2015)."""

import itertools
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.maps.probabilities import softmax

_HIDDEN = 32, 16
_LEARNING_RATE = 0.01
_WARM_UP_STEPS = 20
_WEIGHT_DECAY = 0.1
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99


class Network(NamedTuple):
    """The weights and biases of each layer. Unlike in scikit-learn, each example is a column."""

    weights: list[Array]
    biases: list[Array]

    @classmethod
    def fit(cls, batch: Callable[[], tuple[Array, Array]], inputs: int, classes: int, steps: int) -> Self:
        """Train a network. Each call of `batch` returns new standardised examples, with their labels."""
        random = np.random.default_rng(0)
        sizes = [inputs, *_HIDDEN, classes]
        # All the parameters are views of one array, as are their gradients, so that each step of Adam is one call.
        parameters = np.zeros(sum((a + 1) * b for a, b in itertools.pairwise(sizes)), np.float32)
        gradients, mean, squares = (np.zeros_like(parameters) for _ in range(3))
        network = cls._viewing(parameters, sizes)
        gradient_views = cls._viewing(gradients, sizes)
        for weights in network.weights:
            weights[:] = random.normal(0, weights.shape[1] ** -0.5, weights.shape)
        for step in range(1, steps + 1):
            network._find_gradients(*batch(), gradient_views)
            mean += (1 - _MOMENTUM) * (gradients - mean)
            squares += (1 - _SQUARES_MOMENTUM) * (gradients**2 - squares)
            rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, 1) * (1 - step / steps)
            parameters -= rate * (
                mean / np.sqrt(squares / (1 - _SQUARES_MOMENTUM**step) + 1e-16) + _WEIGHT_DECAY * parameters
            )
        return network

    def with_standardisation(self, matrix: Array, origin: Array) -> Self:
        """Return the network that takes raw inputs x, given that this one takes matrix @ (x − origin)."""
        first = (self.weights[0] @ matrix).astype(np.float32)
        bias = (self.biases[0] - first @ origin.reshape(-1, 1)).astype(np.float32)
        return type(self)([first, *self.weights[1:]], [bias, *self.biases[1:]])

    def scores(self, examples: Array) -> Array:
        return self.layers_from(self.weights[0] @ examples + self.biases[0])[-1]

    def layers_from(self, first: Array) -> list[Array]:
        """Return each layer's output, given the first one's weighted sums, which are overwritten.

        The last output holds the classes' scores.
        """
        layers = [first]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            layers.append(weights @ np.maximum(layers[-1], 0, out=layers[-1]))
            layers[-1] += biases
        return layers

    @classmethod
    def _viewing(cls, flat: Array, sizes: list[int]) -> Self:
        """Return a network whose arrays are views of `flat`. `sizes` has the width of the input and of each layer."""
        shapes = [(b, a) for a, b in itertools.pairwise(sizes)] + [(size, 1) for size in sizes[1:]]
        parts = np.split(flat, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
        arrays = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        return cls(arrays[: len(sizes) - 1], arrays[len(sizes) - 1 :])

    def _find_gradients(self, examples: Array, labels: Array, out: Network) -> None:
        """Write the gradients of the mean cross-entropy into `out`, by back-propagation."""
        *inputs, scores = [examples, *self.layers_from(self.weights[0] @ examples + self.biases[0])]
        errors = softmax(scores)
        errors[labels, np.arange(len(labels))] -= 1
        errors /= len(labels)
        for layer in reversed(range(len(inputs))):
            np.matmul(errors, inputs[layer].T, out=out.weights[layer])
            errors.sum(axis=1, keepdims=True, out=out.biases[layer])
            if layer:
                errors = (self.weights[layer].T @ errors) * (inputs[layer] > 0)
