"""The masked, sealed sum. It knows no table and no learner; docs/formats.md specifies it.

site:        Vector -> + mask(seed) -> seal to the aggregator        update.py
aggregator:  open each -> check -> add                               total.py
analyst:     open the seeds -> - masks -> the sum                    global_model.py
"""

RESULT = "model"
"""The name of the one file that a compute job writes."""
