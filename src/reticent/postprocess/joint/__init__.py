"""Tables that are measured together: what to measure, and estimates that agree."""
