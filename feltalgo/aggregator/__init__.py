"""The aggregator's job. It knows no table, query or learner."""
