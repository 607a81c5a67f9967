"""The child that tells of omcd's own failure. It touches no file, since the disk may be full."""

import sys

from omcd.host.children import read_request
from omcd.notify.delivery import Delivery
from omcd.notify.messages import Message, as_text, machine


def _main() -> bool:
    """Whether any endpoint took it."""
    request = read_request()
    text = as_text(f"Trouble may go unreported until this is put right: {request['cause']}")
    message = Message(f"omcd on {machine()} cannot sweep", text, "failure")
    deliveries = [Delivery(url, message, request["seconds"]) for url in request["urls"]]
    return None in [delivery.wait() for delivery in deliveries]


if __name__ == "__main__":
    sys.exit(0 if _main() else 1)
