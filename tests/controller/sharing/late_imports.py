"""What autoloop imports only when it needs it. Each run would otherwise pay for that anew."""

from autoloop.modes.plan import (
    plan_file,  # noqa: F401
    reading,  # noqa: F401
)
from autoloop.modes.score import measure  # noqa: F401
from autoloop.proof.replay import scratch  # noqa: F401
