"""The plain loop, whole. It knows a `Mode`, and no plan or score."""
