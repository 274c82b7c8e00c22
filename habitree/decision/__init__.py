"""What to do next: the experts, the arbiters, and the meta-controller that joins them."""
