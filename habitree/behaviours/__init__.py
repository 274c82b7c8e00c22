"""The py_trees nodes that execute plans and procedures, and the run-time services that they share."""
