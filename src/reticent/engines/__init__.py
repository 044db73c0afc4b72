"""Internal: from a plan to exact integers. Engines know nothing of noise or budgets."""
