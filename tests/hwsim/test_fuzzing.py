"""Odd input must give finite estimates, or `InvalidInput`."""

import csv
import json
import math
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest
import yaml

import myriad_hwsim
from myriad.errors import InvalidInput
from myriad_hwsim import (
    Communicator,
    Layout,
    Op,
    Pool,
    Ranks,
    ServingLayout,
    ServingLoad,
    TrainingRun,
    builtin_shape,
    estimate_serving,
    estimate_step,
    load_catalog,
    read_shape,
)
from myriad_hwsim.calibration.site.nccl_log import read_log
from myriad_hwsim.faults import read_fault_trace
from myriad_hwsim.models import builtin_config
from myriad_hwsim.rack import Plant
from myriad_hwsim.tables import estimate_table
from tests.hwsim.models.configs import DEEPSEEK_LITE, ERNIE_VL, GEMMA3, MPT
from tests.sdk.fuzzing import ODD_NUMBERS, ODD_VALUES, changed_texts, changed_values
from tests.site_logs import simulated_log

H100 = load_catalog()["dgx-h100"]
LLAMA = builtin_shape("llama3-8b")
TABLES = [
    "system,chips,op,bytes,chips_per_domain,nic_gbps_per_chip,time_us\n"
    "tpu-v7,16,all_reduce,4096,8,100,50.5\n",
    "system,chips,model,seq_len,global_batch,tp,pp,cp,ep,vp,micro_batch,lora_rank,step_s\n"
    "dgx-h100,8,mixtral-8x7b,4096,64,2,2,1,2,2,1,8,1.5\n",
    "system,chips,model,input_tokens,output_tokens,concurrency,tp,pp,ep,tpot_ms\n"
    "mi300x,4,gpt-oss-20b,128,128,4,2,2,2,9.5\n",
]


def times_s(shape, system):
    pool = Pool("p", system, 2 * system.chips_per_domain * system.chips_per_tray)
    pair = Ranks(pool, [0, 1])
    yield from (Communicator(pool, range(pool.chips)).time_s(op, 2**30) for op in list(Op)[:-1])
    yield estimate_step(TrainingRun(shape, 4096, 8), Layout(tp=2), pair).step_s
    yield estimate_serving(ServingLoad(shape, 128, 128), ServingLayout(tp=2), pair).tpot_ms / 1e3


def test_odd_system_files():
    folder = Path(myriad_hwsim.__file__).parent / "catalog/systems"
    names = ("kunlun-32", "cloudmatrix-384", "x-man-5", "atlas-950", "tpu-v6e", "cerebras-cs3")
    files = [yaml.safe_load((folder / f"{name}.yaml").read_text()) for name in names]
    units = ("TFLOP/s", "GB", "GB/s", "us", "W")
    quantities = [f"{size} {unit}" for size in ("1e-99", 0, 1, "1e6", "1e99") for unit in units]
    values, read = (*ODD_VALUES, *quantities, "ring", "torus", "wafer", [4, 4], [2, 2, 2]), 0
    for file in changed_values(files, 400, values):
        with suppress(InvalidInput):
            system = load_catalog([file])[file["name"]]
            read += 1
            assert system.fabric.summary and system.fabric.diameter >= 0
            assert all(0 < time_s < math.inf for time_s in times_s(LLAMA, system)), file
            if system.chips_per_cabinet <= 8:
                assert Plant(Pool("p", system, system.chips_per_tray)).cabinet_report(0, 0)
    assert read > 40


def test_odd_model_configs():
    configs = [DEEPSEEK_LITE, ERNIE_VL, GEMMA3, MPT, builtin_config("gpt-oss-20b")]
    configs += [MPT | {"attn_config": {"attn_type": "x"}, "layer_types": [], "text_config": {}}]
    for config in changed_values(configs, 800):
        try:
            shape = read_shape(config, "m")
        except InvalidInput as error:
            assert "'m'" in str(error)
        else:
            assert 0 < shape.active_parameters <= shape.parameters
            assert all(0 < time_s < math.inf for time_s in times_s(shape, H100)), config


def odd_tables():
    yield from changed_texts(TABLES, 150)
    rows = [next(csv.DictReader(table.splitlines())) for table in TABLES]
    for row in changed_values(rows, 300, (*ODD_NUMBERS, "", "n/a", "inf")):
        yield f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"


def test_odd_tables(tmp_path):
    path, catalog = tmp_path / "runs.csv", load_catalog()
    for text in odd_tables():
        path.write_text(text)
        try:
            rows = estimate_table(path, catalog)[1]
        except InvalidInput as error:
            assert "runs.csv" in str(error)
        else:
            json.dumps([(row.estimate, row.errors) for row in rows], allow_nan=False)


def test_odd_fault_traces(tmp_path):
    start = {"node_id": "a", "event_time": 1.5, "event_type": "fault_start"}
    start["fault_type"] = {"Class": "GPU", "Desc": "ECC"}
    events = [start, start | {"event_time": 2, "event_type": "fault_end"}]
    texts = map(json.dumps, changed_values([events], 150))
    for text in (*texts, *changed_texts([json.dumps(events)], 150)):
        (tmp_path / "faults.json").write_text(text)
        try:
            incidents = read_fault_trace(tmp_path / "faults.json", [Pool("p", H100, 16)], 0, 2)
        except InvalidInput as error:
            assert "faults.json" in str(error)
        else:
            assert all(0 <= it.time_s + it.repair_s < math.inf for it in islice(incidents, 5))


@pytest.mark.parametrize("old", [False, True])
def test_damaged_logs(old):
    for text in changed_texts([simulated_log(H100, Op.ALL_REDUCE, 16, old=old)], 40):
        with suppress(InvalidInput):
            runs = read_log(Path("out.txt"), text, 8).runs
            assert {(run.op, run.chips) for run in runs} == {(Op.ALL_REDUCE, 16)}, text


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: Layout(tp=0), "tp is 0"),
        (lambda: Layout(dp=8 / 2), "dp is 4.0"),
        (lambda: Layout(sharding="zero3"), "Choose from: fsdp, none, zero1"),
        (lambda: ServingLoad(LLAMA, math.nan, 1), "input_tokens is nan"),
        (lambda: Pool("p", "dgx-h100", 8), r"load_catalog\(\)\[NAME\]"),
        (lambda: Ranks(Pool("p", H100, 8), [0, 0]), "distinct"),
        (lambda: Ranks(Pool("p", H100, 8), [8]), "numbered 0 to 7"),
        (lambda: Ranks(Pool("p", H100, 8), 8.5), "as chip numbers"),
        (lambda: load_catalog("own.yaml"), "in a list"),
        (
            lambda: estimate_step(
                TrainingRun(LLAMA, 8, 8), Layout(pp=64), Ranks(Pool("p", H100, 64), range(64))
            ),
            "32 layers",
        ),
    ],
)
def test_a_callers_slip_is_named(call, problem):
    with pytest.raises(InvalidInput, match=problem):
        call()
