"""Controllers: the work queue, its workers, owned objects, events and metrics."""
