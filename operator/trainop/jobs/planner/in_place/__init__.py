"""Restarts a gang's processes and keeps its pods. docs/restart-in-place.md describes the steps.

`restart.py` ends an attempt, `barrier.py` lets the next one run, and `orders.py` tells the
supervisors. Whatever stands in the way is left to `fallback.py`, and the pods are recreated.
"""
