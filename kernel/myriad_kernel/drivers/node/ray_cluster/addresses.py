"""This machine's addresses, found without asking any other."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

from myriad_kernel.drivers.node.ray_cluster.access import LOOPBACK


def advertised(host: str, names: Iterable[str]) -> str:
    """Where other machines reach a server that listens on `host` and is known by `names`."""
    listening = [ip_address(each) for each in _resolved(host)]
    if all(each.is_loopback for each in listening):
        return LOOPBACK
    if not listening[0].is_unspecified:
        return str(listening[0])
    own = _own_addresses()
    named = (address for name in names for address in _resolved(name) if address in own)
    return next(named, None) or next(iter(own), LOOPBACK)


def network_id() -> str:
    """The same for all processes that share a loopback interface."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/net').stat().st_ino}"


def _resolved(name: str) -> list[str]:
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(name.strip("[]"), None, type=socket.SOCK_STREAM)
        return [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])]
    return []


def _own_addresses() -> list[str]:
    """IPv4 first, and of those the ones on the interface of the default route."""
    routes = map(str.split, Path("/proc/net/route").read_text().splitlines())
    usual = {route[0] for route in routes if route[1] == "00000000"}
    found = [
        (each.family, interface not in usual, each.address)
        for interface, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6)
    ]
    addresses = (ip_address(entry[2]) for entry in sorted(found, key=lambda entry: entry[:2]))
    return [str(each) for each in addresses if not (each.is_loopback or each.is_link_local)]
