"""What a reviewer is told, and the scratch copy in which it works."""

from autoloop.proof.review.copy import ReviewCopy
from autoloop.proof.review.prompt import ReviewBrief

__all__ = ["ReviewBrief", "ReviewCopy"]
