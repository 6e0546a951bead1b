"""The reasoning guard: budgets, rates and loops."""
