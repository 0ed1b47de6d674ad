"""The command line, selections, and runs that stop and go on."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.cli import main
from feltalgo.site.pack import open_dataset
from tests.support import bundled, run
from tests.vertical.tables import Federation, assert_matches, by_columns, job, joined, policies, pooled


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = by_columns(bundled("diabetes"), "target")
    for name, table in zip(("a.csv", "b.csv"), tables, strict=True):
        table.to_csv(name, index=False)
    return tables


@pytest.fixture
def said(capsys):
    def command(line):
        assert main(line.split()) == 0
        return "".join(capsys.readouterr())

    return command


def test_run_refit_show_and_predict(sites, said):
    rows = joined(sites)
    out = said("run --model Ridge --target target --id id --required-score 0.4 --out m.json a.csv b.csv")
    assert f"training on {len(rows)} matched rows" in out and "The required 0.4 is met." in out
    assert_matches(feltalgo.load_model("m.json"), expected := pooled(Ridge(), rows, "target"), rows, "target")
    assert "Ridge" in said("show m.json --html m.html")

    out = said(
        "run --model Ridge --param alpha=9 --feature age --required-score 0.4 --out n.json m.json.joint"
    )
    assert "in 0 rounds" in out and "is not met" in out
    assert feltalgo.load_model("n.json").coef_ == pytest.approx(
        Ridge(9).fit(rows[["age"]], rows.target).coef_
    )

    assert "in 0 rounds" in said("run --model Lasso --out n.json m.json.joint")

    said("vertical predict m.json --out p.csv a.csv b.csv")
    predicted = pd.read_csv("p.csv", index_col="id")
    assert list(predicted.index) == list(rows.index)
    np.testing.assert_allclose(predicted.prediction, expected.predict(rows))


def test_an_id_stays_text_in_a_spreadsheet(sites, said):
    for name, site in zip(("a.csv", "b.csv"), sites, strict=True):
        site.assign(id="=" + site.id).to_csv(name, index=False)
    said("run --model Ridge --target target --id id --out m.json a.csv b.csv")
    said("vertical predict m.json --out p.csv a.csv b.csv")
    assert pd.read_csv("p.csv").id.str.startswith("'=person").all()


def test_selections_by_values_numbers_and_dates(sites, said):
    first, second = sites
    first["area"] = np.resize(["North", "South", "East", None], len(first))
    second["seen"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(2 * np.arange(len(second)), "D")
    first.to_csv("a.csv", index=False)
    second.to_csv("b.csv", index=False)
    where = "--where area=north,East --where age=30.. --where seen=2023-02-01..2024-09-01"
    said(
        f"run --model Ridge --target target --id id {where} --exclude area --exclude seen --out m.json a.csv b.csv"
    )
    rows = joined(sites).query(
        "area in ['North', 'East'] and age >= 30 and '2023-02-01' <= seen < '2024-09-01'"
    )
    rows = rows.drop(columns=["area", "seen"])
    assert_matches(feltalgo.load_model("m.json"), pooled(Ridge(), rows, "target"), rows, "target")
    said(f"vertical predict m.json {where} --out p.csv a.csv b.csv")
    assert list(pd.read_csv("p.csv").id) == list(rows.index)
    assert "from 50 rows" in said(
        f"run --model Ridge --target target --id id {where} --sample 50 --out m.json a.csv b.csv"
    )


def test_offers_say_who_has_a_feature(sites, said, tmp_path):
    for name, policy in zip(("a.json", "b.json"), policies(sites, "target"), strict=True):
        (tmp_path / name).write_bytes(policy.dumps())
    out = said("vertical offers --policy a.json --policy b.json --feature sex --feature shoe a.csv b.csv")
    assert "Features: 'age', 'bmi'" in out and "sex: b.csv" in out and "shoe: no site offers it" in out
    assert "in 2 rounds" in said(
        "run --vertical --model Ridge --policy a.json --policy b.json --out m.json a.csv b.csv"
    )


def test_a_run_that_is_cut_off_goes_on_from_its_match(sites):
    def stop(line):
        if line.startswith("Round 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(job("Ridge", "target"), ["a.csv", "b.csv"], out="m.json", progress=stop)
    lines, rows = [], joined(sites)
    model = run(job("Ridge", "target"), ["a.csv", "b.csv"], out="m.json", progress=lines.append)
    assert "Round 1 of at most 2: matching ids (done before)." in lines
    assert_matches(model, pooled(Ridge(), rows, "target"), rows, "target")


def test_a_closed_federation_of_packed_tables(sites, by_hand):
    federation = Federation(by_hand, sites, "target")
    keys = (open_dataset(table).signing_key.verify_key for table in federation.tables)
    closed = {"roster": tuple(bytes(key).hex() for key in keys), "analyst_key": by_hand.analyst.public}
    options = {"policy": [replace(policy, **closed) for policy in federation.policies]}
    options |= {"key": by_hand.analyst_file, "aggregator": by_hand.aggregator_file}
    rows = joined(sites)
    assert_matches(
        run(federation.job, federation.tables, **options), pooled(Ridge(), rows, "target"), rows, "target"
    )
    with pytest.raises(feltalgo.FeltError, match="roster"):
        run(federation.job, [federation.pack(sites[0]), federation.tables[1]], **options)


def test_a_joint_file_of_another_version_or_cut_short(sites, tmp_path):
    run(job("Ridge", "target"), sites, out="m.json")
    path = tmp_path / "m.json.joint"
    whole = path.read_bytes()
    assert whole.startswith(b"feltalgo/joint/v2\n") and "moments" not in json.loads(
        (tmp_path / "m.json").read_text()
    )
    for content, message in ((whole[:-1], "truncated"), (whole.replace(b"/v2", b"/v3", 1), "version 3")):
        path.write_bytes(content)
        with pytest.raises(feltalgo.FeltError, match=message):
            run(job("Ridge", "target"), [path])


def test_the_demo_shows_each_sites_own_score(said):
    scores = {line[:42].strip(): float(line[42:]) for line in said("demo --vertical").splitlines()[2:]}
    clinic, laboratory, together, federated = scores.values()
    assert federated == together > max(clinic, laboratory) and "federated, in 2 rounds" in scores


def test_a_run_never_writes_over_a_table(sites, capsys):
    assert (
        main(
            [
                "run",
                "--model",
                "Ridge",
                "--target",
                "target",
                "--id",
                "id",
                "--out",
                "a.csv",
                "a.csv",
                "b.csv",
            ]
        )
        == 1
    )
    assert "would overwrite" in capsys.readouterr().err and len(pd.read_csv("a.csv")) == len(sites[0])
