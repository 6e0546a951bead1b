"""Applies the policy's URL rules and the kill switches at the moment of connecting.

with httpx.Client(transport=EgressTransport(client)) as http:
    http.get(url_from_the_model, follow_redirects=True)
"""

from guardstream.client.egress.rules import EgressRefused
from guardstream.client.egress.transports import AsyncEgressTransport, EgressTransport

__all__ = ["AsyncEgressTransport", "EgressRefused", "EgressTransport"]
