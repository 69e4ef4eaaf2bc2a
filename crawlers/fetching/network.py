"""Keeps addresses from pages and playlists away from private networks."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult

from crawlers.errors import FetchError

_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These forms are delivered to the IPv4 address inside them.
        nat64 = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or nat64 or address
    return address.is_global and not address.is_multicast


class GuardedResolver(ThreadedResolver):
    """Checks the very addresses that are connected to, so a second DNS answer cannot differ."""

    def __init__(self, named_hosts: Iterable[str]) -> None:
        super().__init__()
        self._named_hosts = {host.lower().strip("[]") for host in named_hosts}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        for result in results:
            self._check(host, ip_address(result["host"]))
        return results

    def check_literal(self, host: str) -> None:
        """aiohttp asks no resolver about a host that is written as an address."""
        try:
            address = ip_address(host)
        except ValueError:
            return
        self._check(host, address)

    def _check(self, host: str, address: IPv4Address | IPv6Address) -> None:
        if not is_public(address) and host not in self._named_hosts:
            raise FetchError(
                "private_address", f"{host} is at {address}; crawl.private_hosts would allow it"
            )
