"""What autoloop imports only when it needs it. Each run would otherwise pay for that anew."""

from autoloop.core import plan  # noqa: F401
from autoloop.store import plan_file  # noqa: F401
from autoloop.verify import scores  # noqa: F401
from autoloop.verify.replay import scratch  # noqa: F401
