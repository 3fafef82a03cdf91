import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myriad.errors import InvalidInput
from myriad_hwsim import Pool, load_catalog
from myriad_kernel.core.attempts import Traffic
from myriad_kernel.core.chipset import span
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.uplinks import shares_of
from myriad_kernel.drivers.slurm.hostlists import expand
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.greedy import best_fit
from myriad_modelbuilder.whatif.importers.clusters import Site, cluster_for
from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring

FUZZ = settings(max_examples=150, deadline=None, derandomize=True, database=None)
TREE = """\
# leaf1=first
SwitchName=core Switches=spine[1-2]
SwitchName=leaf1 Nodes=n[01-04]
SwitchName=leaf2 Nodes=n[05-06],login1 LinkSpeed=400
SwitchName=leaf3 Nodes=n[07,09-10,12-13]
SwitchName=spine1 Switches=leaf1,leaf3
SwitchName=spine2 Switches=leaf2
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    path = tmp_path_factory.mktemp("topologies") / "topology.conf"

    def cluster(text, system="dgx-h100", nodes=None, **options):
        path.write_bytes(text.encode())
        return cluster_for(read_wiring(path, nodes), Site(system, **options))

    return cluster


def blocks(*sizes):
    return "".join(f"BlockName=b{n} Nodes=r{n}-[1-{size}]\n" for n, size in enumerate(sizes))


def test_host_lists_expand_as_slurm_does():
    assert expand("r[1-2]g[09-10],x,y[8-10]z", 99) == [
        *("r1g09", "r1g10", "r2g09", "r2g10", "x", "y8z", "y9z", "y10z")
    ]


def test_uneven_leaves_become_pods_in_the_order_of_the_tree(cluster):
    assert cluster(TREE).pools[0].pod_sizes == (32, 40, 24)
    assert cluster(TREE, pod_level=2).pools[0].pod_sizes == (72, 24)
    assert cluster(TREE, pod_level=9).pools[0].pods == 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TREE.replace("\n", "\r\n"),
        TREE.upper(),
        f"Our cluster\n\n{TREE}",
        TREE.replace("=", " = ").replace(",", "; "),
        TREE.replace("Nodes=n[05-06],login1", '\\\n\tNodes="n[05-06],login1"'),
    ],
)
def test_a_file_as_people_type_it_gives_the_same_cluster(cluster, text):
    assert cluster(text).document == cluster(TREE).document


def test_nodes_without_chips_can_be_left_out(cluster):
    imported = cluster(TREE, nodes="N[01-06],n99")
    assert imported.pools[0].pod_sizes == (32, 16)
    assert "asks: 6 nodes." in imported.notes[0] and "1 node, such as n99" in imported.notes[1]
    (racks,) = cluster(blocks(18, 40, 18), "gb200-nvl72", "r[0,2]-[1-18]").pools
    assert (racks.system.name, racks.domains) == ("gb200-nvl72", 2)
    (apart,) = cluster(blocks(*[18] * 4) + "BlockSizes=18,36", "gb200-nvl72", "r[0,2]-[1-18]").pools
    assert (apart.domains, apart.pods) == (2, 2)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("n[1-4]", "none of its nodes, and starts with 'n1'. Did you mean 'n1[023]'"),
        ("", "none of its nodes"),
        ("n[01-04", "unmatched"),
        ("n[1-99999999]", "too many names"),
    ],
)
def test_a_list_of_nodes_that_cannot_be_meant_is_refused(cluster, nodes, cause):
    with pytest.raises(InvalidInput, match=f"--nodes.*{cause}"):
        cluster(TREE, nodes=nodes)


def test_nodes_on_several_rails_and_leaves_under_several_spines_count_once(cluster):
    rails = "".join(f"SwitchName=r{n} Nodes=n[1-4]\n" for n in range(8))
    imported = cluster(rails + "SwitchName=s1 Switches=r[0-7]\nSwitchName=s2 Switches=r[0-7]")
    assert [(pool.chips, pool.pods) for pool in imported.pools] == [(32, 1)]
    assert "counted where first listed: 4 nodes" in imported.notes[0]


def test_with_no_root_a_spine_is_assumed_or_each_island_is_a_pool(cluster):
    rootless = TREE.replace("SwitchName=core Switches=spine[1-2]", "")
    joined = cluster(rootless)
    assert joined.document == cluster(TREE).document
    assert any("no switch joins the 2 islands" in note for note in joined.notes)
    assert [pool.chips for pool in cluster(rootless, split_islands=True).pools] == [72, 24]


def test_blocks_are_the_domains_of_a_rack_scale_system(cluster):
    (full,) = cluster(blocks(18, 18), "gb200-nvl72").pools
    assert (full.system.name, full.domains) == ("gb200-nvl72", 2)
    (half,) = cluster(blocks(9, 9, 9, 9) + "BlockSizes=9,18", "gb200-nvl72").pools
    assert (half.system.chips_per_domain, half.domains, half.pods) == (36, 4, 2)


def test_uneven_blocks_keep_their_total_and_are_declared(cluster):
    imported = cluster(blocks(18, 17, 18, 16), "gb200-nvl72")
    assert imported.pools[0].chips == 69 * 4
    assert any("16 to 18 nodes become 3 of 18 and one of 15" in note for note in imported.notes)
    assert cluster(blocks(18, 17, 18, 16)).pools[0].pod_sizes == (144, 136, 144, 128)


def test_smaller_nodes_make_a_variant_of_the_system(cluster):
    (pool,) = cluster(TREE, chips_per_node=4).pools
    assert (pool.chips, pool.system.chips_per_domain, pool.system.basis) == (48, 4, "datasheet")


def test_placement_and_part_names_follow_uneven_pods():
    pool = Pool("a", load_catalog()["dgx-h100"], 104, pod_sizes=(64, 8, 32))
    assert {pool.pod_of(chip) for chip in best_fit(pool, span(0, 104), ChipRequest(24))} == {2}
    assert Inventory({"a": pool}).find("a/pod-1..2") == span(64, 104)


def test_traffic_through_a_pod_that_was_redrawn_away_is_ignored():
    pools = {"a": Pool("a", load_catalog()["dgx-h100"], 16, pod_sizes=(8, 8))}
    traffic = Traffic(loads=(("a", 5, 1e15),), slowdowns=(1.0, 1.0, 1.0))
    assert shares_of({1: traffic, 2: traffic}, pools) == {1: 1.0, 2: 1.0}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("SwitchName=a Nodes=n[1-999999999999]", "line 1: .* The limit is 500,000"),
        ("SwitchName=a Nodes=n[1-999][1-999][1-999]", "The limit is 500,000"),
        ("SwitchName=a Nodes=n[1-20000]", "chips must be from 1 to 131,072"),
        ("SwitchName=a Nodes=n[8-1]", "not a number or a rising range"),
        ("SwitchName=a Nodes=n[1-8", "unmatched"),
        ("SwitchName=a Node=n1", "Did you mean 'Nodes'"),
        (TREE + "SwitchName=leaf1 Nodes=x", "line 8: 'leaf1' is already defined on line 3"),
        (TREE + "SwitchName=x Switches=leaf4", "line 8: no line defines the switch 'leaf4'"),
        (TREE + "SwitchName=x Switches=y\nSwitchName=y Switches=x", "loop"),
        (TREE + blocks(2), "switches and blocks are mixed"),
        (TREE + "n[14-16]", "line 8: expected Key=Value"),
        ("Include more.conf", "Include is not followed"),
        ("# nothing", "lists no nodes"),
    ],
)
def test_refusals_name_the_cause(cluster, text, problem):
    with pytest.raises(InvalidInput, match=problem):
        cluster(text)


@FUZZ
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=8),
    st.sampled_from(load_catalog().names),
    st.booleans(),
)
def test_the_chips_are_always_nodes_times_chips_a_node(cluster, sizes, system, as_blocks):
    text = blocks(*sizes) if as_blocks else blocks(*sizes).replace("Block", "Switch")
    (pool,) = cluster(text, system).pools
    assert pool.chips == sum(sizes) * load_catalog()[system].chips_per_tray


@FUZZ
@given(st.lists(st.sampled_from([*TREE.split(), *"[]=,-\\\n\n\n#٣", "BlockSizes=", "BlockName=b"])))
def test_any_text_gives_a_cluster_or_a_refusal(cluster, words):
    try:
        (pool,) = cluster(" ".join(words).replace(" SwitchName", "\nSwitchName")).pools
    except InvalidInput:
        return
    assert pool.chips % 8 == 0


YAML = """\
---
- topology: none
  flat: true
- topology: racks
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: b1, nodes: "n[1-2]"}
      - {block: b2, nodes: "n[3-4]"}
      - {block: b3, nodes: "n[5-6]"}
- topology: fabric
  cluster_default: True
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1-2]
      - switch: s2
        nodes: n[3-5],n6
"""
SHOWN_TREE = """\
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-6] Switches=s[1-2]
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[3-6]
"""
SHOWN_BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2
BlockName=b3 BlockIndex=2 Nodes=n[5-6] BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=3 Nodes=n[1-4] BlockSize=4
"""


@pytest.mark.parametrize(
    ("text", "name", "pods"),
    [
        (YAML, None, (8, 16)),
        (SHOWN_TREE, None, (8, 16)),
        (YAML, "racks", (16, 8)),
        (SHOWN_BLOCKS, None, (16, 8)),
    ],
    ids=["yaml tree", "scontrol tree", "yaml blocks", "scontrol blocks"],
)
def test_yaml_and_scontrol_say_what_topology_conf_does(tmp_path, text, name, pods):
    (tmp_path / "topology").write_text(text)
    wiring = read_wiring(tmp_path / "topology", topology=name)
    assert cluster_for(wiring, Site("gb200-nvl72", chips_per_node=4)).pools[0].chips == 24
    system = "gb200-nvl72" if wiring.kind == "block" else "dgx-h100"
    assert cluster_for(wiring, Site(system, chips_per_node=4)).pools[0].pod_sizes == pods
    assert not any("more than once" in note for note in wiring.notes)


@pytest.mark.parametrize(
    ("text", "name", "problem"),
    [
        (YAML.replace("s[1-2]", "s[1-3]"), None, "line 15: no line defines the switch 's3'"),
        (YAML.replace("children", "childs"), None, ":16: .*childs"),
        (YAML, "rack", "Did you mean.*racks"),
        (YAML.partition("- topology: racks")[0], None, "none lists the nodes"),
        (SHOWN_TREE, "racks", "is for a topology.yaml"),
    ],
    ids=["unknown switch", "unknown field", "unknown name", "flat", "no yaml"],
)
def test_a_bad_topology_yaml_is_refused_with_its_cause(tmp_path, text, name, problem):
    (tmp_path / "topology").write_text(text)
    with pytest.raises(InvalidInput, match=problem):
        read_wiring(tmp_path / "topology", topology=name)
