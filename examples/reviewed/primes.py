def count_below(limit: int) -> int:
    return 0
