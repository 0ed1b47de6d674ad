"""From a table's cells to features: labels, folds and the schema. Sites and the analyst share it."""
