"""Vertical federation: one model from the same people's different columns. docs/vertical.md is its manual.

round 1   site: keyed hashes of its ids          aggregator: a list of the shared ones, for sites only
round 2   site: its columns + a pad              aggregator: their products, less the pads' share
analyst:  - masks -> joint moments -> any learner that is solved from moments

Every party   options, offer, criteria, layout, blocks, scores, origin
A site        train, site, link, ids, people, columns, cross
Aggregator    aggregate, match
Analyst       planning, plans, assembly, joint, job_schema, fitting, local

Nothing outside this package imports it unless a job is vertical.
"""
