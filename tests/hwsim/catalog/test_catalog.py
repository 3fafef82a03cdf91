import pickle
from pathlib import Path

import pytest

from myriad.errors import InvalidInput
from myriad.files.tables import read_table
from myriad_hwsim import Communicator, Op, Pool, load_catalog
from myriad_hwsim.catalog import describe_source

CATALOG = load_catalog()
NAMES = """
    dgx-b300 dgx-h800 hgx-h20
    kunlun-32 kunlun-64 x-man-4 x-man-5 dgx-a100-40g dgx-a100-80g dgx-h100 dgx-h200 dgx-b200
    gb200-nvl72 gb300-nvl72 vera-rubin-nvl72 groq-lpx tpu-v5p tpu-v6e tpu-v7 ascend-910b
    cloudmatrix-384 atlas-950 mi300x mi325x mi350x mi355x helios helios-ring gaudi3 cerebras-cs3
    cambricon-mlu590 hygon-k100 inspur-sd200 a100-pcie l40s rtx-4090 cpu
"""


def test_every_promised_system_is_there():
    assert CATALOG.names == sorted(NAMES.split())


@pytest.mark.parametrize("system", CATALOG, ids=lambda system: system.name)
def test_a_system_cites_its_figures_and_runs_collectives(system):
    for place, figure in system.figures.items():
        if not isinstance(figure.value, str) and place != "device_names":
            assert figure.guess or describe_source(figure.source) != figure.source, place
    assert system.watts_per_chip >= system.chip.watts
    assert {system: 1}[pickle.loads(pickle.dumps(system))]
    time_s = Communicator(Pool("p", system, 64), range(64)).time_s(Op.ALL_REDUCE, 2**30)
    assert 1e-3 < time_s < (0.1 if system.nic_gbps_per_chip >= 50 else 5)


def test_only_measured_systems_are_called_calibrated():
    tables = (Path(__file__).parents[3] / "measurements").glob("*.csv")
    measured = {path.stem: {row.text("system") for row in read_table(path)} for path in tables}
    calibrated = {system.name for system in CATALOG if system.basis == "calibrated"}
    assert calibrated <= set().union(*measured.values())
    # A few serving runs alone say nothing of a system's links, or of its training.
    assert measured["training"] | measured["collectives"] <= calibrated


def test_units_and_directions_are_converted():
    assert CATALOG["dgx-h100"].chip.memory_bytes == 80 * 2**30
    assert CATALOG["dgx-h100"].nic_gbps_per_chip == 400
    assert CATALOG["mi300x"].fabric.bytes_per_s == 448e9
    assert set(CATALOG["dgx-a100-80g"].chip.flops_per_s) == {"bf16"}


def test_an_unknown_name_gets_a_suggestion():
    assert CATALOG[" DGX-H100"] is CATALOG["dgx-h100"]
    with pytest.raises(InvalidInput, match="Did you mean 'kunlun-64'"):
        CATALOG["kunlun64"]


def test_a_file_changes_some_figures_and_keeps_the_rest():
    priced = load_catalog([{"name": "dgx-h100", "price_per_chip_hour": 2.5}])["dgx-h100"]
    assert (priced.price_per_chip_hour, priced.basis) == (2.5, "calibrated")
    assert priced.chip == CATALOG["dgx-h100"].chip
    slower = load_catalog([{"name": "dgx-h100", "fabric": {"bandwidth": "200 GB/s"}}])["dgx-h100"]
    assert (slower.fabric.bytes_per_s, slower.basis) == (200e9, "datasheet")
    assert slower != CATALOG["dgx-h100"]


def test_files_build_on_each_other():
    catalog = load_catalog(
        [
            {"name": "superpod", "extends": "atlas-950", "chips_per_domain": 8192},
            {"name": "plain", "extends": "superpod", "chip": {"fp4": None}},
        ]
    )
    assert catalog["plain"].fabric.summary.endswith("8×8×4×4×8")
    assert set(catalog["plain"].chip.flops_per_s) == {"bf16", "fp8"}
    assert len(catalog) == len(CATALOG) + 2


def test_a_file_adds_a_whole_system():
    chip = {"bf16": "1 PFLOP/s", "memory": "64 GB", "memory_bandwidth": "2 TB/s", "power": "500 W"}
    document = {
        "name": "own",
        "vendor": "Us",
        "stack": "ours",
        "chip": {"name": "One", **chip},
        "chips_per_tray": 4,
        "chips_per_domain": 16,
        "fabric": {"kind": "switch", "bandwidth": "1,200 GB/s", "latency": "1 us"},
        "nic_per_chip": "50 GB/s",
        "power_per_chip": "0.8 kW",
    }
    system = load_catalog([document])["own"]
    assert (system.fabric.bisection_bytes_per_s, system.nic_gbps_per_chip) == (9.6e12, 400)
    assert (system.basis, system.price_per_chip_hour) == ("datasheet", None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "name: a system needs one"),
        ({"name": "dgx-h10"}, "Did you mean 'dgx-h100'"),
        ({"name": "new", "chips_per_domain": 8}, "lacks vendor"),
        ({"extends": "nothing"}, "Unknown system 'nothing'"),
        ({"chip": {"memroy": "1 GB"}}, "Did you mean 'chip.memory'"),
        ({"chip": {"memory": 80}}, "chip.memory: expected a positive number and a unit"),
        ({"chip": {"memory": "0 GB"}}, "must be from 1 MB to"),
        ({"chip": "H100"}, "chip: expected its figures"),
        ({"nic_per_chip": "400 gb/s"}, "GB/s.*Gb/s"),
        ({"nic_per_chip": {"value": "400 Gb/s", "direction": "up"}}, "one-way or summed"),
        ({"chips_per_domain": 12}, "not whole trays of 8"),
        ({"chips_per_domain": 10**9}, "from 1 to 16,384"),
        ({"fabric": {"kind": "tours"}}, "Did you mean 'torus'"),
        ({"fabric": {"kind": "torus"}}, "needs fabric.cube"),
        ({"fabric": {"shape": [8]}}, "a switch fabric has no such figure"),
        ({"fabric": {"kind": "full-mesh", "shape": [3, 3]}}, "does not make a domain of 8"),
        ({"fabric": {"switch_trays": 3}}, "do not fill 3 trays"),
        ({"chip": {"bf16": "1e-99 TFLOP/s"}}, "must be from 0.001 TFLOP/s"),
        ({"corrections": {"step_compute": True}}, "expected a factor"),
        ({"chip": {"power": "1 W"}, "chip.power": "2 W"}, "chip.power: given twice"),
        ({"version": 2, "wings": 4}, "reads version 1, not 2. Upgrade"),
    ],
)
def test_a_bad_file_is_refused_by_place(changes, message):
    with pytest.raises(InvalidInput, match=message):
        load_catalog([{"name": "dgx-h100"} | changes])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: dgx-h100\nChip:\n  power: 1 kW\n  Memory: 80", ":4: chip.memory: expected"),
        ("name: dgx-h100\n\nchip.memroy: 1 GB", ":3: chip.memroy: unknown field"),
        ("name: own\nextends: dgx-h10", ":2: extends: Unknown system"),
        ("name: helios\nfabric:\n  levels: 1\n  switch_trays: 5", ":4: fabric.switch_trays: "),
        ("name: own\nchips_per_domain: 8", ": it lacks vendor"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=f"own.yaml{message}"):
        load_catalog([tmp_path / "own.yaml"])
