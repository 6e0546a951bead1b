"""The action gate: the model only proposes, and this decides before a tool runs."""
