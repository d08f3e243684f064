"""Remote groups as users see them: in the table, the summary, the plot, the priors and the fit."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import draws, grouped

from bambi_pzy import PZY, plot_weights, summary, weight_table

FORMULA = "y ~ x + (1|site)"


def sites(shift=500, far=(3,)):
    data = grouped([8] * 30)
    data["y"] += shift * data["g"].isin(far)
    return data.assign(site=[f"<{g:02}>" for g in 29 - data["g"]], half=np.arange(240) % 2)


def test_the_table_has_a_line_for_each_label():
    data = sites()
    data.loc[0, "y"] += 50
    table = weight_table(bmb.Model(FORMULA, data, family="pzy"), by="site")
    assert (table.index.name, list(table.index)) == ("site", sorted(set(data["site"])))
    assert list(table.query("kind == 'remote'").index) == ["<26>"]
    assert table.loc["<26>", "weight"] == pytest.approx(1 / (table["distance"].max() ** 2 - 8))
    assert (table["rows"] == 8).all()
    assert table.loc[["<29>", "<26>"], "set_aside"].tolist() == [1, 0]


def test_labels_keep_their_type_and_empty_cells_are_left_out():
    data = sites().query("g > 0 or half == 1").assign(g=lambda rows: 100 - 3 * rows["g"])
    model = bmb.Model("y ~ x + (1|g) + (1|g:half)", data, family="pzy")
    weights = data["g"].map(weight_table(model, by="g")["weight"])
    assert ((weights < 0.5) == (data["g"] == 91)).all()
    cells = (data["g"].astype(str) + ":" + data["half"].astype(str)).value_counts()
    assert weight_table(model, by="g:half")["rows"].to_dict() == cells.to_dict()


@pytest.mark.parametrize("view", [weight_table, plot_weights])
def test_a_wrong_factor_is_refused(view):
    for by in ("half", "1|site", ["site"], 0):
        with pytest.raises(ValueError, match=r"'by' must be one of .*\['site'\]"):
            view(bmb.Model(FORMULA, sites(), family="pzy"), by=by)
    with pytest.raises(ValueError, match="'by' needs a formula with a group term"):
        view(bmb.Model("y ~ x", sites(0), family="pzy"), by="site")


def test_the_model_and_the_summary_name_remote_groups():
    model = bmb.Model(FORMULA, sites(), family="pzy")
    assert "Groups: 1 of 30 remote in 'site'" in str(model)
    report = summary(model, model.fit(random_seed=1))
    pd.testing.assert_frame_equal(report.remote["site"], weight_table(model, by="site")[26:27])
    for text, label in ((str(report), "<26>"), (report._repr_html_(), "&lt;26&gt;")):
        assert label in text
        assert "describe the other groups" in " ".join(text.split())


def test_the_summary_is_silent_without_remote_groups_and_brief_with_many():
    model = bmb.Model(FORMULA, sites(0), family="pzy")
    assert "Remote" not in str(summary(model, model.fit(random_seed=1)))
    model = bmb.Model(FORMULA, sites(far=range(9)), family="pzy")
    assert "(8 of 9; .remote has all)" in str(summary(model, model.fit(random_seed=1)))


def test_the_plot_shows_the_table():
    model = bmb.Model(FORMULA, sites(), family="pzy")
    ax, table = plot_weights(model, by="site"), weight_table(model, by="site")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table[["distance", "weight"]])
    assert [text.get_text() for text in ax.texts] == ["<26>"]
    with pytest.raises(ValueError, match="'labels' names rows"):
        plot_weights(model, by="site", labels="g")

    ax = plot_weights(bmb.Model(FORMULA, sites(), family=PZY(adjust=False)), by="site")
    ax.figure.canvas.draw()
    assert [set(line.get_ydata()) for line in ax.lines] == [{1}]


def test_a_short_scale_has_no_remote_groups():
    model = bmb.Model(FORMULA, sites().assign(y=np.arange(240) % 5), family="pzy")
    assert (weight_table(model, by="site")["weight"] == 1).all()
    with pytest.raises(ValueError, match="short scale"):
        plot_weights(model, by="site")


@pytest.mark.parametrize("shift", [200, 1e11])
def test_a_remote_group_leaves_the_priors_and_the_sd_to_the_others(shift):
    data = sites(shift)
    models = [bmb.Model(FORMULA, rows, family="pzy") for rows in (data, data.query("g != 3"))]
    ours, without = (model.parameters["sigma"].prior.args["sigma"] for model in models)
    assert ours == pytest.approx(without, rel=0.03)
    ours, without = (model.fit(random_seed=1) for model in models)
    for name in ("Intercept", "x", "1|site_sigma", "sigma"):
        expected = draws(without, name)
        assert draws(ours, name).mean() == pytest.approx(expected.mean(), abs=0.5 * expected.std())
    own = ours.posterior["Intercept"] + ours.posterior["1|site"][..., 26]
    assert float(own.mean()) == pytest.approx(data.query("g == 3").eval("y - x").mean(), abs=0.2)
