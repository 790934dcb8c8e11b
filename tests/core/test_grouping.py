import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from irisdex.grouping import group_members, group_positions


@pytest.mark.parametrize("links", [0, 1, 100, 300, 3000])
def test_groups_are_scipys_connected_components(links):
    first, second = np.random.default_rng(links).integers(500, size=(2, links))
    graph = coo_array((np.ones(links), (first, second)), shape=(500, 500))
    labels = connected_components(graph, directed=False)[1].tolist()
    assert group_positions(500, first, second).tolist() == [labels.index(x) for x in labels]


def test_a_long_chain_in_any_order_is_one_group():
    chain = np.random.default_rng(0).permutation(100_000)
    assert not group_positions(len(chain), chain[:-1], chain[1:]).any()


def test_the_earliest_member_stands_for_its_group():
    groups = group_members("xcabz", [("x", "c"), ("a", "b"), ("c", "b")])
    assert groups == {"x": "x", "c": "x", "a": "x", "b": "x", "z": "z"}
    assert group_members([], []) == {}
