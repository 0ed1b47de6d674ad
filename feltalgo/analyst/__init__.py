"""The analyst's side of a round: from an unmasked sum to a schema, a model, scores and notes."""
