"""The proxy for our own HTTP requests. Git reads the same variables by itself."""

from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass


def proxy_for(url: str) -> str | None:
    """From HTTPS_PROXY and NO_PROXY.

    Not aiohttp's `trust_env`: that also reads ~/.netrc, and fails each request that has a token
    if the file has a login for the host.
    """
    address = urlsplit(url)
    proxy = getproxies_environment().get("https")
    # Plain HTTP is a stand-in or a proxy already, and would show the token to this one.
    if address.scheme != "https" or not proxy or proxy_bypass(address.netloc):
        return None
    # Git accepts a bare `host:port`.
    return proxy if "://" in proxy else f"http://{proxy}"
