"""Exceptions as gRPC statuses, with the reason in a standard `google.rpc.ErrorInfo`."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from myriad import errors

_DETAILS_KEY = "grpc-status-details-bin"
# Trailers past 8 kB are dropped by clients, and the message travels twice, once percent-encoded.
_LONGEST_MESSAGE_BYTES = 1500
_CODES: dict[type[errors.MyriadError], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.DeadlineExceeded: grpc.StatusCode.DEADLINE_EXCEEDED,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}
# gRPC tells these apart only in words.
_TLS_PROBLEMS = {
    "Hostname Verification": "has a certificate for another name. Use the name that it is for",
    "certificate has expired": "has an expired certificate",
    "CERTIFICATE_VERIFY_FAILED": "has an untrusted certificate. Set MYRIAD_CA_FILE to its "
    "issuer's, or to a copy of it if it is self-signed",
    "WRONG_VERSION_NUMBER": "has no TLS. Unset MYRIAD_CA_FILE, and leave out tls://",
}


class NeverSent(errors.Unavailable):
    """No connection was made, so any call may be tried again."""


def to_status(
    error: errors.MyriadError,
) -> tuple[grpc.StatusCode, str, tuple[tuple[str, bytes], ...]]:
    """The code, message and trailing metadata with which a server aborts a call."""
    known = (code for kind, code in _CODES.items() if isinstance(error, kind))
    code = next(known, grpc.StatusCode.INTERNAL)
    message = str(error).encode()[:_LONGEST_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="myriad"))
    return code, message, ((_DETAILS_KEY, status.SerializeToString()),)


def from_status(failure: Any, address: str) -> errors.MyriadError:
    """The exception for a failed call to `address`, from either the sync or the async stack."""
    kind = _ERRORS.get(failure.code(), errors.MyriadError)
    for key, value in failure.trailing_metadata() or ():
        if key == _DETAILS_KEY:
            info = error_details_pb2.ErrorInfo()
            if any(detail.Unpack(info) for detail in status_pb2.Status.FromString(value).details):
                return kind(failure.details(), info.reason)
    if kind is errors.Unavailable:
        return _unreachable(address, failure.details() or "")
    if kind is errors.Overloaded and "larger than max" in failure.details():
        return errors.InvalidInput(
            f"The call is too large: {failure.details()}.", "REQUEST_TOO_LARGE"
        )
    if kind is errors.DeadlineExceeded:
        return kind(f"The server at {address} did not answer in time.")
    return kind(f"The call to {address} failed: {failure.details()}", failure.code().name)


def _unreachable(address: str, details: str) -> errors.Unavailable:
    for sign, problem in _TLS_PROBLEMS.items():
        if sign in details:
            return errors.Unavailable(f"The server at {address} {problem}.", "TLS_FAILED")
    hint = "Start one with `myriad up`, or check MYRIAD_ADDRESS and the port, usually 7470"
    if "failed to connect" in details and "Socket closed" in details:
        hint = f"If it has TLS, set MYRIAD_CA_FILE or write tls://{address}"
    has_no_connection = details.startswith(("failed to connect", "errors resolving", "DNS resol"))
    kind = NeverSent if has_no_connection else errors.Unavailable
    return kind(f"No server answers at {address}. {hint}.", "SERVER_UNREACHABLE")
