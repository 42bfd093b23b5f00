"""Which addresses a host that the inscription does not name may have."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from workbench.errors import Invalid

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# `is_global` passes these on some Python versions, though none is a host on the internet.
_NOT_PUBLIC = (
    IPv4Network("192.0.0.0/24"),
    IPv4Network("168.63.129.16/32"),  # Azure's platform services
    IPv6Network("2002::/16"),  # 6to4, which wraps any IPv4 address
)
_ENTRY = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<plain>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"\*|(\*\.)?[\w-]+(\.[\w-]+)*")


def _unwrapped(address: str) -> IPv4Address | IPv6Address:
    parsed = ip_address(address)
    if isinstance(parsed, IPv4Address):
        return parsed
    return IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else parsed.ipv4_mapped or parsed


def is_public(address: str) -> bool:
    """Whether an IP address is one host on the internet."""
    parsed = _unwrapped(address)
    return (
        parsed.is_global
        and not parsed.is_multicast
        and (parsed.version == 4 or parsed in _GLOBAL_UNICAST)
        and not any(parsed in network for network in _NOT_PUBLIC)
    )


@dataclass(frozen=True)
class _Allowed:
    host: str | IPv4Network | IPv6Network
    port: int | None


@dataclass(frozen=True)
class HostGuard:
    """Admits public addresses, and whatever a lane's `allowHosts` lists."""

    allowed: tuple[_Allowed, ...]

    @classmethod
    def allowing(cls, entries: Iterable[str]) -> "HostGuard":
        return cls(tuple(map(_parse_entry, entries)))

    def trusts_name(self, host: str, port: int) -> bool:
        """Whether the name itself is listed, so that its addresses do not matter."""
        return any(
            isinstance(entry.host, str) and fnmatchcase(host.removesuffix("."), entry.host)
            for entry in self.allowed
            if entry.port in (None, port)
        )

    def admits(self, address: str, port: int) -> bool:
        return is_public(address) or any(
            not isinstance(entry.host, str) and _unwrapped(address) in entry.host
            for entry in self.allowed
            if entry.port in (None, port)
        )


def _parse_entry(entry: str) -> _Allowed:
    host, port = entry.strip().lower(), None
    if match := _ENTRY.fullmatch(host):
        host, port = match["bracketed"] or match["plain"], match["port"]
    number = int(port) if port else None
    try:
        return _Allowed(ip_network(host, strict=False), number)
    except ValueError:
        if not _NAME.fullmatch(host := host.removesuffix(".")):
            raise Invalid(
                f"allowHosts has {entry!r}, which is not a host. Write a name, '*.example.com', "
                "an address or a range such as '10.0.0.0/8', with ':port' if you like."
            ) from None
    if not host.isascii():
        import idna

        host = ".".join(
            label if label.isascii() else idna.alabel(label).decode() for label in host.split(".")
        )
    return _Allowed(host, number)
