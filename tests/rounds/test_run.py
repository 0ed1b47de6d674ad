"""Local runs, from Python and the command line, and runs that resume."""

import json
import os
import signal
import subprocess
import sys

import polars as pl
import pytest

import feltalgo
from feltalgo import FeltError, files
from feltalgo.cli import main
from feltalgo.protocol.keys import PrivateKey
from feltalgo.rounds.folder import RunFolder
from tests import splits
from tests.pooled import ESTIMATORS
from tests.support import bundled, command, cut, job, run

LOGISTIC = job("LogisticRegression", "target")


def saved(tables, folder):
    for i, table in enumerate(tables):
        table.to_csv(folder / f"site{i}.csv", index=False)
    return [str(folder / f"site{i}.csv") for i in range(len(tables))]


def test_the_demo_shows_the_pooled_score(tmp_path):
    lines = command("demo", cwd=tmp_path).stdout.splitlines()
    scores = {line.split()[0].strip(","): line.split()[-1] for line in lines[2:]}
    assert len(lines) == 7 and scores["federated"] == scores["pooled"] != scores["clinic"]
    assert not list(tmp_path.iterdir())


def test_files_frames_and_arrays_give_one_model(tmp_path, capsys):
    table = bundled("diabetes")
    sites, expected = cut(table), ESTIMATORS["Ridge"](alpha=9).fit(table.iloc[:, :-1], table.target).coef_
    paths = saved(sites, tmp_path)
    for sources in (
        paths,
        sites,
        [pl.from_pandas(site) for site in sites],
        [site.to_numpy() for site in sites],
    ):
        assert run(job("Ridge", -1, {"alpha": 9}), sources).coef_ == pytest.approx(expected, rel=1e-9)
    out = tmp_path / "out" / "model.json"
    assert (
        main(["run", "--model", "Ridge", "--param", "alpha=9", "--target", "-1", "--out", str(out), *paths])
        == 0
    )
    assert "442 rows at 3 sites, in 1 round" in capsys.readouterr().out
    assert feltalgo.load_model(out).coef_ == pytest.approx(expected, rel=1e-9)
    assert list(out.parent.iterdir()) == [out]


def test_a_refused_run_names_the_site_and_leaves_nothing(tmp_path, capsys):
    first, second = cut(bundled("diabetes"), (1, 1))
    paths = saved([first, second.drop(columns="target")], tmp_path)
    (tmp_path / "job.json").write_text(json.dumps(job("Ridge", "target")))
    before = set(tmp_path.iterdir())
    assert main(["run", "--job", str(tmp_path / "job.json"), "--out", str(tmp_path / "model"), *paths]) == 1
    assert f"feltalgo: {paths[1]}: The table has no column 'target'" in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before


def test_one_table_needs_a_single_dataset_policy():
    table = bundled("iris")
    with pytest.raises(FeltError, match="at least two sites"):
        run(LOGISTIC, [table])
    with pytest.raises(
        FeltError, match="Table 1 and Table 2 are the same update, or come from the same table"
    ):
        run(LOGISTIC, [table, table.copy()])
    alone = run(LOGISTIC, [table], policy=feltalgo.Policy(single_dataset=True, weights=True))
    assert alone.coef_ == pytest.approx(run(LOGISTIC, cut(table)).coef_, abs=1e-3)


class Killed(BaseException):
    pass


def test_stopped_at_any_write_a_run_goes_on_and_repeats_no_job(tmp_path, monkeypatch):
    sites, asked = splits.by_label("iris")[0][1:], LOGISTIC | {"rounds": 3}
    expected = run(asked, sites)
    replace, finished, left = os.replace, [], [0]

    def dying_replace(source, target):
        left[0] -= 1
        if left[0] == 0:
            raise Killed
        replace(source, target)
        if target.name.startswith("site-") or target.name == "global-model":
            finished.append(target)

    monkeypatch.setattr(files.os, "replace", dying_replace)
    for writes in range(1, 100):
        finished.clear()
        left[0] = writes
        try:
            run(asked, sites, folder=tmp_path / str(writes))
            break
        except Killed:
            model = run(asked, sites, folder=tmp_path / str(writes))
        assert len(finished) == len(set(finished)) == 3 * expected.report_["rounds"]
        assert (model.coef_ == expected.coef_).all() and model.report_ == expected.report_
    assert 20 < writes < 99


def test_the_same_command_goes_on_after_a_real_kill(tmp_path):
    paths = saved(splits.by_label("wine")[0], tmp_path)
    args = [
        "run",
        "--model",
        "MLPClassifier",
        "--target",
        "target",
        "--rounds",
        "6",
        "--out",
        tmp_path / "model",
        *paths,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "feltalgo", *map(str, args)], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("Round 2"))
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "model").exists()
    again = command(*args)
    assert "Round 1 of at most 6: profile, and training if the sites need none (done before)." in again.stderr
    assert feltalgo.load_model(tmp_path / "model").report_["rounds"] == 6
    assert not (tmp_path / "model.run").exists()


def test_a_folder_records_each_file_and_resumes_only_its_own_run(tmp_path):
    paths, folder = saved(cut(bundled("diabetes"), (1, 1)), tmp_path), tmp_path / "run"
    run(job("Ridge", -1), paths, folder=folder)
    states = json.loads((folder / "round-1" / "round.json").read_text())["states"]
    assert states == {"site-1": "aggregated", "site-2": "aggregated", "global-model": "fetched"}
    with pytest.raises(FeltError, match="another job"):
        run(job("Lasso", -1), paths, folder=folder)
    identity = json.loads((folder / "run.json").read_text())["identity"]
    with RunFolder.open(folder, identity), pytest.raises(FeltError, match="Another run is using"):
        run(job("Ridge", -1), paths, folder=folder)
    saved(cut(bundled("diabetes"), (2, 1)), tmp_path)
    with pytest.raises(FeltError, match="another job, key or sites"):
        run(job("Ridge", -1), paths, folder=folder)


def test_another_rounds_model_in_the_folder_is_refused(tmp_path):
    sites = cut(bundled("iris"))
    run(LOGISTIC, sites, folder=tmp_path)
    (tmp_path / "round-1" / "global-model").replace(tmp_path / "round-2" / "global-model")
    with pytest.raises(FeltError, match="not the sum of this round"):
        run(LOGISTIC, sites, folder=tmp_path)


def test_keys_of_ones_own(by_hand, tmp_path):
    sites = cut(bundled("diabetes"))
    options = {"key": by_hand.analyst_file, "aggregator": by_hand.aggregator_file, "folder": tmp_path / "run"}
    model = run(job("Ridge", -1), sites, **options)
    assert (
        feltalgo.load_model(tmp_path / "run/round-1/global-model", by_hand.analyst_file).coef_ == model.coef_
    ).all()
    with pytest.raises(FeltError, match="not that of the analyst's key"):
        run(job("Ridge", -1, public_key=PrivateKey.generate().public.hex), sites, **options)


def test_one_row_of_text_is_predicted_under_the_models_own_header(tmp_path, capsys):
    table = splits.public("carData", "TitanicSurvival")[["sex", "passengerClass", "survived"]]
    run(job("RidgeClassifier", "survived"), cut(table), out=tmp_path / "model")
    (tmp_path / "new.csv").write_text("sex,passengerClass\nfemale,1st\n")
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "new.csv")]) == 0
    assert capsys.readouterr().out == "prediction\nyes\n"


def test_no_output_replaces_a_key_or_a_packed_table(by_hand, tmp_path, capsys):
    paths, packed = saved(cut(bundled("iris")), tmp_path), tmp_path / "packed"
    assert main(["pack", paths[0], "--out", str(packed)]) == 0
    for secret in (by_hand.analyst_file, packed):
        before = secret.read_bytes()
        assert main(["run", "--model", "Mean", "--target", "0", "--out", str(secret), *paths]) == 1
        assert main(["policy", "--single-dataset", "--out", str(secret)]) == 1
        assert capsys.readouterr().err.count("never overwritten") == 2 and secret.read_bytes() == before
