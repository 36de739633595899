"""Drawn graphs, in the simulator, against ONNX Runtime."""

import unittest

import numpy as np
from drawn import Drawer
from networks import ALL, SEED, NetworkCase, reference

from kiln_export.errors import ExportError  # isort: skip
from simulator import Machine  # isort: skip

SEEDS = range(SEED * 10000, SEED * 10000 + (800 if ALL else 80))


def shape_for(random, *spatial):
    return [int(random.choice([1, 1, 2])), int(random.choice([1, 3, 8])), *map(int, spatial)]


class DrawnTests(NetworkCase):
    def test_networks(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                random = np.random.default_rng(seed)
                shape = shape_for(random, *random.integers(4, 11, random.choice([1, 2, 2, 3])))
                model = Drawer(seed, shape).draw(14).finished()
                inputs = {each.name: random.standard_normal(shape, np.float32) for each in model.graph.input}
                writer = self.built(model, "network", random.choice(["channels_first", "channels_last"]), shape)
                for actual, expected in zip(Machine(writer).forward(inputs), reference(model, inputs), strict=True):
                    self.assert_close(actual, expected)
                self.assertLessEqual(writer.arena.bytes, 1.25 * writer.arena.most_alive)

    def local_cases(self, kind, spatial, allowed):
        """Those that are not refused, which must be most."""
        cases = []
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            shape = shape_for(random, *spatial(random))
            model = Drawer(seed, shape, local=True).draw(8).finished()
            try:
                cases.append((seed, random, shape, model, self.built(model, kind, shape=shape)))
            except ExportError as error:
                self.assertRegex(str(error), allowed)
        self.assertGreater(len(cases), 0.7 * len(SEEDS))
        return cases

    def test_streams(self):
        def spatial(random):
            return random.choice([4, 8, 16]), *[6] * random.choice([0, 0, 1])

        for seed, random, shape, model, writer in self.local_cases(
            "stream", spatial, "needs a multiple of|its size is 1"
        ):
            with self.subTest(seed=seed):
                shape[2] += writer.stream.frame_step * random.integers(12)
                x = random.standard_normal(shape, np.float32)
                self.assert_close(Machine(writer).stream(x, random), *reference(model, {"x0": x}))

    def test_tiles(self):
        def spatial(random):
            return [[64], [40, 32]][random.integers(2)]

        for seed, random, shape, model, writer in self.local_cases(
            "tiles", spatial, "edges do not spoil|shares no step"
        ):
            for most in (4, 40, 70):
                with self.subTest(seed=seed, most=most):
                    sizes = [a.least + random.integers(most) // a.multiple * a.multiple for a in writer.tiles]
                    x = random.standard_normal((*shape[:2], *sizes), np.float32)
                    self.assert_close(Machine(writer).tiles(x), *reference(model, {"x0": x}))


if __name__ == "__main__":
    unittest.main()
