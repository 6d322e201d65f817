"""The short-lived hook process. It runs on every turn, so it imports next to nothing."""
