"""Internal: budgets and what was charged to them."""
