"""Graph, plan, execution, buffers, placement and state."""
