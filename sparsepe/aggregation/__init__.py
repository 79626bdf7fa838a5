"""Aggregation: schemes, ways to find a partition, and studies that compare them."""
