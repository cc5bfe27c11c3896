"""The capacity autoscaler: elastic jobs grow into idle resources and give them back.

    watched objects --survey--> Cluster --plan--> Plan --pace--> patches to /scale

Only `autoscaler.py` does I/O or reads a clock.
"""
