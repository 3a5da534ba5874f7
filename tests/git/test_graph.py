"""A range that is answered from memory is the one that git would give."""

import random
from itertools import chain

from bot.git.commit import Commit, by_id, walk
from bot.git.graph import Graph


def test_a_range_is_right_or_is_left_to_git():
    answered = refused = 0
    for seed in range(150):
        chance, everything = random.Random(seed), {}
        for name in map(str, range(30)):
            near = list(everything)[-6:]
            parents = chance.sample(near, min(len(near), chance.choice((1, 1, 1, 2))))
            everything[name] = Commit(name, "", tuple(parents), "", "", "")

        def true_range(tips, exclude, everything=everything):
            reached = by_id(walk(everything, exclude))
            return walk({k: c for k, c in everything.items() if k not in reached}, tips)

        graph = Graph()
        for _ in range(40):
            tips, exclude = (chance.sample(list(everything), chance.randint(1, 2)) for _ in "te")
            wanted = true_range(tips, exclude)
            if (found := graph.range(tips, exclude)) is not None:
                assert found == wanted, seed
                answered += 1
                continue
            refused += 1
            if exclude[1:] or exclude[0] not in chain(*(each.parents for each in wanted)):
                graph = graph.with_range(wanted, exclude)
            else:
                graph = graph.with_history(by_id(wanted), exclude[0])
    assert min(answered, refused) > 500
