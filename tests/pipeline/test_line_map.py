import random

from safeify.pipeline.line_map import LineMap


def origins_of(before, after):
    origins = LineMap()
    origins.record("a.py", "\n".join(before), "\n".join(after))
    return [origins.line("a.py", number + 1) for number in range(len(after))]


def test_a_hoisted_function_keeps_its_lines():
    before = ["def make(k):", "  def scale(x):", "    return x * k", "  return scale", "run(make)"]
    after = ["def _scale(k, x):", "  return x * k", "def make(k):", "  return partial(_scale, k)"]
    assert origins_of(before, [*after, "run(make)"]) == [2, 3, 1, 4, 5]


def test_lines_that_stay_keep_their_numbers_among_repeated_ones():
    chance = random.Random(0)
    for _ in range(50):
        before = [chance.choice(["pass", "", "x += 1", f"line{n}"]) for n in range(60)]
        after = []
        for line in before:
            after += [f"new{len(after)}"] * (chance.random() < 0.2) + [f"  {line}"]
        for line, origin in zip(after, origins_of(before, after), strict=True):
            if line.startswith("  line"):
                assert origin == int(line[6:]) + 1
