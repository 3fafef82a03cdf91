import grpc
import pytest

import myriad
from myriad.wire.status import to_status
from myriad_kernel.api.http import status_of


def test_a_spec_that_is_made_in_python_raises_bad_input_that_is_also_a_value_error():
    with pytest.raises(ValueError, match="chips: should be at least 1") as raised:
        myriad.GangSpec(chips=0, duration="1m")
    assert isinstance(raised.value, myriad.InvalidInput)
    assert to_status(raised.value)[0] is grpc.StatusCode.INVALID_ARGUMENT
    assert status_of(raised.value) == 400
