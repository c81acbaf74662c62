from collections import Counter

import numpy as np
import pytest

from skytile.core.errors import UsageError
from skytile.dataset.snapshot import Shard
from skytile.loading.order import BUFFER_BYTES, Order


def shards_of(counts, tile_bytes=100_000, kind="tar"):
    return [
        Shard(f"shards/train/{i}.{kind}", "train", count, count * tile_bytes, "", 0, ("jpg",))
        for i, count in enumerate(counts)
    ]


def batches(order, workers, steps=None):
    """In the order in which a DataLoader gives them: one from each worker in turn."""
    steps = range(order.steps) if steps is None else steps
    made = {}
    for worker in range(workers):
        tiles = [
            place
            for buffer in order.buffers(steps[worker::workers])
            for place in zip(buffer.shard.tolist(), buffer.position.tolist(), strict=True)
        ]
        own = [tiles[at : at + order.batch_size] for at in range(0, len(tiles), order.batch_size)]
        made |= dict(zip(steps[worker::workers], own, strict=True))
    return [made[step] for step in steps]


def layout(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, rng.choice([3, 40, 400]), rng.integers(1, 6)).tolist()
    shards = shards_of(counts, int(rng.choice([10**4, 10**7])), rng.choice(["tar", "parquet"]))
    everything = [(i, position) for i, count in enumerate(counts) for position in range(count)]
    return rng, shards, everything, int(rng.integers(1, 9)), int(rng.integers(1, 6))


@pytest.mark.parametrize("seed", range(40))
def test_evaluation_sees_each_tile_once(seed):
    rng, shards, everything, size, ranks = layout(seed)
    orders = [Order(shards, False, size, rank=rank, world_size=ranks) for rank in range(ranks)]
    seen = [tile for o in orders for batch in batches(o, int(rng.integers(1, 9))) for tile in batch]
    assert sorted(seen) == everything


@pytest.mark.parametrize("seed", range(40))
def test_training_gives_all_ranks_the_same_full_steps_and_leaves_no_tile_out(seed):
    rng, shards, everything, size, ranks = layout(seed)
    orders = [Order(shards, True, size, seed, rank, ranks) for rank in range(ranks)]
    made = [batches(order, int(rng.integers(1, 9))) for order in orders]
    steps = -(-len(everything) // (size * ranks))
    assert [list(map(len, own)) for own in made] == [[size] * steps] * ranks
    seen = Counter(tile for own in made for batch in own for tile in batch)
    assert sorted(seen) == everything
    assert max(seen.values()) - min(seen.values()) <= 1


@pytest.mark.parametrize("seed", range(40))
def test_any_run_of_steps_is_that_part_of_the_epochs_one_by_one(seed):
    rng, shards, _, size, ranks = layout(seed)
    order, workers = Order(shards, True, size, seed, ranks - 1, ranks), int(rng.integers(1, 9))
    epochs = [range(epoch * order.steps, (epoch + 1) * order.steps) for epoch in range(3)]
    unbroken = [batch for steps in epochs for batch in batches(order, workers, steps)]
    start, stop = sorted(rng.integers(0, len(unbroken) + 1, 2).tolist())
    assert batches(order, workers, range(start, stop)) == unbroken[start:stop]


def test_the_shuffle_crosses_shards_and_follows_seed_and_epoch():
    def first_batch(seed, epoch):
        order = Order(shards_of([2500] * 20), True, 32, seed)
        return batches(order, 4, range(epoch * order.steps, epoch * order.steps + 1))[0]

    batch = first_batch(0, 0)
    assert len({shard for shard, _ in batch}) >= 6
    assert batch != sorted(batch)
    assert batch == first_batch(0, 0)
    assert len({*batch, *first_batch(1, 0), *first_batch(0, 1)}) > 90


def test_a_large_split_is_read_in_long_runs_and_bounded_pools():
    order = Order(shards_of([2500] * 400), True, 32)
    buffer = next(order.buffers(range(0, order.steps, 8)))
    places = np.sort(buffer.shard * 10_000 + buffer.position)
    assert len(places) * 100_000 <= BUFFER_BYTES
    assert np.count_nonzero(np.diff(places) > 1) < len(places) / 30


@pytest.mark.parametrize("wrong", [{"rank": 1}, {"world_size": 0}, {"batch_size": 0}, {"seed": -1}])
def test_wrong_options_are_named(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        Order(shards_of([5]), True, **wrong)


def test_repeats_average_out_to_each_tiles_factor_in_epochs_of_one_length():
    repeats = np.array([1, 1, 1.25, 1, 3.5, 1, 1, 2.25])
    order = Order(shards_of([3, 5]), training=True, repeats=repeats)
    assert order.steps == 12
    seen = Counter(place for [place] in batches(order, 2, range(200 * 12)))
    assert [seen[place] / 200 for place in sorted(seen)] == pytest.approx(repeats, abs=0.08)
