"""`myriad console`."""

from urllib.parse import quote

import myriad
from myriad_ops.cli.output import JsonFlag, note, print_json


def console(as_json: JsonFlag = False) -> None:
    """Print a link that signs in to the web console with your token."""
    from myriad.client.connection import Connection
    from myriad.home import Home

    with myriad.Client() as client:
        root = client.cluster().http_url
    token = Connection.find(None, None, Home.from_environment())[0].token
    # A browser never sends the fragment, so the token stays out of every proxy's log.
    url = f"{root}/#token={quote(token, safe='')}"
    if as_json:
        print_json({"url": url})
    else:
        print(url)
        note("The link holds your token. To share a page, copy its address once it is open.")
