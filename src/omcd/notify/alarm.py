"""The child that tells of omcd's own failure. It touches no file, since the disk may be full."""

import sys

from omcd.base.wording import clip
from omcd.config.settings import Settings
from omcd.host.children import read_request
from omcd.notify.delivery import Delivery
from omcd.notify.messages import Message, as_text, machine

_CAUSE_LENGTH = 300


def _main(settings: Settings, cause: str) -> bool:
    """Send the alarm to every endpoint, and say whether any took it."""
    cause = clip(as_text(cause), _CAUSE_LENGTH)
    text = f"Trouble may go unreported until this is put right: {cause}"
    message = Message(f"omcd on {machine()} cannot sweep", text, "failure")
    seconds = settings.notify_time_limit.total_seconds()
    deliveries = [Delivery(url, message, seconds) for url in settings.notify_urls]
    return None in [delivery.wait() for delivery in deliveries]


if __name__ == "__main__":
    sys.exit(0 if _main(**read_request()) else 1)
