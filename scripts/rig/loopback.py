"""HTTP requests to this machine, which no proxy should see."""

import http.client
import urllib.error
import urllib.request
from typing import Optional

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(
    url: str, method: str = "GET", body: Optional[bytes] = None, headers: Optional[dict[str, str]] = None
) -> tuple[int, str]:
    """The status and the text of the reply. The status is 0 if there was no reply."""
    try:
        with _OPENER.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return 0, str(error)


def answers(url: str) -> bool:
    return request(url)[0] == 200
