"""From a table to a learner's rows: cells as numbers, the owner's filter, the floors, then the schema."""
