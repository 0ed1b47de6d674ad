"""All that the jobs on a table release, taken together, gives no row's cell under fixed sums."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from feltalgo import Policy
from feltalgo.sums.layout import Tensor
from feltalgo.sums.moments import Moments
from tests.privacy.canonical import canonical
from tests.privacy.releases import every_job, planted, released

SEEDS = range(6)


def fixed_sums(seed):
    return Policy(single_dataset=True, complete=("lab",) if seed % 2 else ())


@cache
def default_releases(seed):
    table, _ = planted(seed)
    return released(table, fixed_sums(seed), every_job(table))


def features(rows, schema):
    """The features of a schema, worked out in pandas."""
    columns = []
    for column in schema["columns"]:
        cells = rows[column["name"]]
        if column.get("kind") == "category":
            cells = merged(cells, column.get("same", []))
            levels = column["levels"][1:] if schema["drop_first"] else column["levels"]
            columns += [cells.isna() if level is None else cells == level for level in levels]
        else:
            columns.append(cells.fillna(column.get("fill", np.nan)))
    return np.column_stack(columns).astype(float)


def merged(cells, same):
    return cells.replace({(alias if cells.dtype != float else float(alias)): level for alias, level in same})


def groups(release, rows):
    """For each of a fit's moments: those, which rows they are of, and what those rows hold."""
    schema = release.legend["schema"]
    target = rows[schema["target"]] if schema["target"] else pd.Series(0.0, rows.index)
    is_used = target.notna().to_numpy()
    if release.legend["job"].get("gaps") == "drop":
        is_used = (
            is_used & rows[[column["name"] for column in schema["columns"]]].notna().all(axis=1).to_numpy()
        )
    for name, moments in release.sums.items():
        if name == "target":
            yield moments, is_used, target.to_numpy()[:, None]
        elif name == "rows":
            yield moments, is_used, features(rows, schema)
        elif name == "rows/0":
            yield moments, is_used, np.column_stack([features(rows, schema), target])
        elif name.startswith("class/"):
            label = schema["classes"][int(name.removeprefix("class/"))]
            is_member = merged(target, schema.get("same_classes", [])) == label
            yield moments, is_member.to_numpy(), features(rows, schema)


def all_groups(releases, rows):
    fits = [one for one in releases if one.legend["part"] == "fit"]
    return [group for one in fits for group in groups(one, rows)]


def secrets_found(releases, rows):
    """The rows whose secret an analyst gets who knows every other column, and solves all the sums for it."""
    weights, totals = [], []
    for moments, is_used, matrix in all_groups(releases, rows):
        is_secret = (matrix == rows[["secret"]].to_numpy()).all(axis=0)
        if not is_secret.any():
            continue
        place = is_secret.argmax()
        weights.append(is_used)
        totals.append(moments.count * moments.mean[place])
        if not moments.diagonal:
            products = moments.scatter[place] + moments.count * moments.mean[place] * moments.mean
            weights += list(np.where(is_used, matrix[:, ~is_secret].T, 0))
            totals += list(products[~is_secret])
    sizes = np.abs(np.array(weights, float)).max(axis=1).clip(1)
    guesses = np.linalg.lstsq(np.array(weights) / sizes[:, None], totals / sizes, rcond=1e-10)[0]
    return set(rows.index[np.abs(guesses - rows.secret) < 1e-6])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_job_sees_the_same_canonical_table(seed):
    rows = canonical(planted(seed)[0], fixed_sums(seed))
    found = all_groups(default_releases(seed), rows)
    assert len(found) > 60
    for moments, is_used, matrix in found:
        assert moments.count == is_used.sum()
        if is_used.any():
            centred = matrix[is_used] - matrix[is_used].mean(axis=0)
            scatter = (centred**2).sum(axis=0) if moments.diagonal else centred.T @ centred
            np.testing.assert_allclose(moments.mean, matrix[is_used].mean(axis=0), 1e-9, 1e-9)
            np.testing.assert_allclose(moments.scatter, scatter, 1e-9, 1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cell_follows_from_all_the_sums(seed):
    table, planted_rows = planted(seed)
    rows = canonical(table, fixed_sums(seed))
    assert not secrets_found(default_releases(seed), rows)
    # That is not for want of rows: only planted ones are left out or changed.
    raw = table.dropna(subset=list(fixed_sums(seed).complete))
    is_same = (rows.reindex(raw.index) == raw) | (rows.reindex(raw.index).isna() & raw.isna())
    assert set(raw.index[~is_same.all(axis=1)]) <= planted_rows


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_open_under_weights_the_same_sums_give_the_planted_rows(seed):
    table, planted_rows = planted(seed)
    releases = released(table, Policy(single_dataset=True, weights=True), every_job(table))
    found = secrets_found(releases, table)
    # An outlier is not quite alone in its column, so it is given only to a few digits.
    assert planted_rows - set(table.index[table.max(axis=1, numeric_only=True) == 1e6]) <= found


def nudge(rows, n_rows, seed):
    """A change of every secret that no sum or product of columns, or sum of squares within a group, can feel."""
    marks = pd.get_dummies(rows.loc[:, rows.nunique() <= 4].astype(str)).join(rows.isna()).to_numpy(float)
    known = np.hstack([rows.select_dtypes("number").fillna(0), marks, marks * rows[["secret"]].to_numpy()])
    change = np.random.default_rng([seed, 1]).normal(size=n_rows)
    change[rows.index] -= known @ np.linalg.lstsq(known, change[rows.index], rcond=1e-10)[0]
    return change


def numbers_in(value):
    if isinstance(value, Moments):
        return np.concatenate([[value.count], value.mean, value.scatter.ravel()])
    values = value.values if isinstance(value, Tensor) else value
    return np.ravel(values)


def figures(release):
    """A part's numbers by name. A Summary sends each sum as a whole number and a fraction."""
    found = {name: numbers_in(value) for name, value in release.sums.items()}
    for name in found.keys() & {"sums", "squares", "products"}:
        whole, fraction = found[name].reshape(2, -1)
        found[name] = whole + fraction / 2**31
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_that_differs_in_every_secret_releases_the_same(seed):
    """This covers every part and refusal: squares by class, profiles, levels, notes, bulks and a Summary's pairs."""
    table, _ = planted(seed)
    rows = canonical(table, fixed_sums(seed))
    change = 1e-5 * nudge(rows, len(table), seed)
    assert np.abs(change).min() > 1e-9 and np.median(np.abs(change)) > 1e-6
    ours = default_releases(seed)
    theirs = released(table.assign(secret=table.secret + change), fixed_sums(seed), every_job(table))
    assert {one.legend["part"] for one in ours} == {"fit", "notes", "column", "levels", "bulk"}
    assert sum("histograms" in one.sums for one in ours) == 2
    for one, other in zip(ours, theirs, strict=True):
        assert (one.job, one.legend, one.names) == (other.job, other.legend, other.names)
        for name, values in figures(one).items():
            np.testing.assert_allclose(figures(other)[name], values, 1e-12, 2e-8, err_msg=name)
