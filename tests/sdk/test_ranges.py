"""`chips: {min, max}` and `deadline`, as people write them and as they travel."""

from datetime import UTC, date, datetime

import pytest

from myriad import InvalidInput, TrainSpec
from myriad.specs.any_job import JobChanges
from myriad.specs.loading import JOB_SPEC, load_job
from myriad.v1 import job_spec_pb2
from myriad.validation import validate
from myriad.wire.messages import from_message, to_message

TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 64, "seq_len": 2048, "steps": 9}
RANGE = {"chips": {"min": 8, "max": 64}}
KINDS = [
    TRAIN,
    TRAIN | {"command": "true"},
    TRAIN | {"kind": "finetune", "simulate": True},
    {"kind": "finetune", "model": "m", "data": "d"},
]


@pytest.mark.parametrize("fields", KINDS)
@pytest.mark.parametrize("deadline", [None, "2d", "2031-03-01 09:00Z"])
def test_a_range_survives_the_wire_and_the_store(fields, deadline):
    spec = load_job(fields | {"Chips": {"Min": "8", "MAX": "1,024"}, "deadline": deadline})
    assert (spec.chips, spec.most_chips, spec.has_range) == (8, 1024, True)
    assert from_message(JOB_SPEC, to_message(job_spec_pb2.JobSpec, spec)) == spec
    assert validate(JOB_SPEC, spec.model_dump(mode="json")) == spec
    assert spec.at_size(16) == load_job(fields | {"chips": 16})


def test_a_deadline_is_a_duration_or_a_date():
    def read(deadline):
        spec = TrainSpec(**TRAIN, **RANGE, deadline=deadline)
        return spec.deadline, spec.deadline_unix_s

    assert read("36h") == read("1-12:00:00") == read(129_600) == (129_600, None)
    morning = datetime(2031, 3, 1, 9, tzinfo=UTC)
    assert read("2031-03-01T10:00+01:00") == read(morning) == (None, morning.timestamp())
    assert read(date(2031, 3, 1)) == read("2031-03-02 00:00")


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"chips": {"min": 64, "max": 8}}, "chips: the max, 8, is below the min, 64"),
        ({"chips": {"min": 8}}, "chips: max: missing"),
        ({"chips": {"min": 0, "max": 8}}, "chips: min: "),
        ({"chips": {"min": 1, "max": True}}, "chips: max: should be a number"),
        ({"chips": {"min": 1, "maximum": 8}}, "chips: maximum: unknown field"),
        (RANGE | {"max_chips": 9}, "max_chips: chips has a max already"),
        ({"chips": 8, "deadline": "2d"}, "deadline: it guides the choice of a size"),
        (RANGE | {"deadline": "1/3/2031"}, "deadline: .* could be day first or month first"),
        (RANGE | {"deadline": "soon"}, "deadline: "),
    ],
)
def test_a_wrong_range_names_its_cause(fields, problem):
    with pytest.raises(InvalidInput, match=problem):
        load_job(TRAIN | fields)


def test_other_kinds_take_no_range():
    with pytest.raises(InvalidInput, match="only train and finetune jobs take a range"):
        load_job({"kind": "gang", "duration": "1h"} | RANGE)


def test_changing_chips_alone_takes_the_range_away():
    spec = load_job(TRAIN | RANGE | {"deadline": "2d"})

    def changed(**fields):
        return validate(JOB_SPEC, spec.model_dump() | JobChanges(**fields).as_fields(spec))

    assert changed(chips=16) == load_job(TRAIN | {"chips": 16})
    assert changed(max_chips=32) == spec.model_copy(update={"max_chips": 32})
