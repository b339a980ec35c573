"""The summary's figures, against SciPy and statsmodels."""

import csv
import io
import itertools
import random

import numpy
import pytest
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.proportion import proportion_confint

from forkenv_batch import Outcome
from forkenv_batch.intervals import mcnemar, paired_difference
from forkenv_batch.summary import summarise
from forkenv_batch.tables import as_csv, as_text


def study(tasks):
    """Tasks of unequal size, which differ in difficulty and in how much the treatment does."""
    dice, outcomes = random.Random(1), []
    for task in range(tasks):
        level, effect = dice.gauss(0, 2), dice.gauss(1, 2)
        for seed, treated in itertools.product(range(12 + 3 * task), (0, 1)):
            value = dice.gauss(level + effect * treated, 1)
            outcomes.append(
                Outcome(
                    task=f"task-{task}",
                    seed=seed,
                    condition=("control", "nudge")[treated],
                    status="passed" if value > 0 else "failed",
                    measures={"spent": value, "clicked": value > 99, "said": "hello"},
                )
            )
    return outcomes


def column(outcomes, condition, read=lambda outcome: outcome.measures["spent"]):
    return numpy.array([read(one) for one in outcomes if one.condition == condition])


def clustered(values, tasks):
    model = OLS(values.astype(float), numpy.ones(len(values)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": tasks}, use_t=True)


def test_one_tasks_means_and_paired_differences_are_students():
    outcomes = study(1)
    summary = summarise(outcomes)
    control, nudge = column(outcomes, "control"), column(outcomes, "nudge")
    measures = summary["conditions"][0]["measures"]
    assert measures.keys() == {"spent", "clicked"}
    assert measures["spent"]["mean"] == pytest.approx(control.mean())
    expected = stats.ttest_1samp(control, 0).confidence_interval()
    assert measures["spent"]["interval"] == pytest.approx(tuple(expected))
    never = proportion_confint(0, 12, method="wilson")
    assert measures["clicked"]["interval"] == pytest.approx(never)
    found, test = summary["differences"][0]["measures"]["spent"], stats.ttest_rel(nudge, control)
    assert found["interval"] == pytest.approx(tuple(test.confidence_interval()))
    assert (found["pairs"], found["p_value"]) == (12, pytest.approx(test.pvalue))
    assert f"{found['difference']:+.4g} [{found['interval'][0]:+.4g}" in as_text(summary)


def test_intervals_over_several_tasks_are_clustered_by_task():
    outcomes = study(8)
    summary = summarise(outcomes)
    tasks = column(outcomes, "control", lambda outcome: int(outcome.task[-1]))
    control, nudge = column(outcomes, "control"), column(outcomes, "nudge")
    row, paired = summary["conditions"][0], summary["differences"][0]
    expected = clustered(control, tasks).conf_int()[0]
    assert row["measures"]["spent"]["interval"] == pytest.approx(tuple(expected))
    for found, differences in (
        (paired["measures"]["spent"], nudge - control),
        (paired, (nudge > 0) * 1 - (control > 0)),
    ):
        fit = clustered(differences, tasks)
        assert found["interval"] == pytest.approx(tuple(fit.conf_int()[0]))
        assert found["p_value"] == pytest.approx(fit.pvalues[0])

    rate, error = (control > 0).mean(), clustered(control > 0, tasks).bse[0]
    size = rate * (1 - rate) / error**2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 7)) ** 2
    assert row["interval"] == pytest.approx(proportion_confint(rate * size, size, method="wilson"))
    plain = proportion_confint((control > 0).sum(), len(control), method="wilson")
    assert row["interval_these_tasks"] == pytest.approx(plain)


def test_the_clustered_interval_covers_the_true_rate_and_the_plain_one_does_not():
    dice, covered = random.Random(0), {"interval": 0, "interval_these_tasks": 0}
    for _ in range(300):
        rates = {f"task-{n}": dice.betavariate(0.7, 0.3) for n in range(10)}
        outcomes = [
            Outcome(task=task, seed=seed, condition="c", status=("failed", "passed")[passed])
            for task, rate in rates.items()
            for seed, passed in enumerate(dice.random() < rate for _ in range(15))
        ]
        (row,) = summarise(outcomes)["conditions"]
        for key in covered:
            covered[key] += row[key][0] <= 0.7 <= row[key][1]
    assert covered["interval"] >= 0.93 * 300 and covered["interval_these_tasks"] < 0.7 * 300


def test_a_factorial_studys_effects_are_those_of_a_regression():
    dice, outcomes, design = random.Random(2), [], []
    for seed, price, banner in itertools.product(range(9), (0, 1), (0, 1)):
        factors = {"price": ("true", "false")[price], "banner": ("off", "on")[banner]}
        spent = dice.gauss(seed + 2 * price - banner + 3 * price * banner, 1)
        design.append([1, price - 0.5, banner - 0.5, (price - 0.5) * (banner - 0.5)])
        common = {"task": "t", "status": "passed", "measures": {"spent": spent}}
        outcomes.append(Outcome(seed=seed, condition=str(factors), factors=factors, **common))
    summary = summarise(outcomes)
    effects = {row["effect"]: row["measures"]["spent"] for row in summary["effects"]}
    price, banner = "price: false - true", "banner: on - off"
    assert list(effects) == [price, banner, f"{price} × {banner}"]
    spent = numpy.array([outcome.measures["spent"] for outcome in outcomes])
    expected = OLS(spent, numpy.array(design)).fit().params[1:]
    assert [found["difference"] for found in effects.values()] == pytest.approx(expected)
    each_seed = spent.reshape(9, 4) @ [-0.5, -0.5, 0.5, 0.5]
    assert effects[price]["p_value"] == pytest.approx(stats.ttest_1samp(each_seed, 0).pvalue)
    assert summarise(outcomes[:-1])["effects"][0]["incomplete_pairs"] == 1
    assert b"factor.price" in as_csv(summary) and banner in as_text(summary)


def test_no_control_character_reaches_the_csv():
    text = "a\0b\x1b[2Jc\x9bd\re\nf"
    measures = {"said": text, "list": [text], "\x07": "\r=1"}
    outcome = Outcome(task="t", seed=0, condition="c", status="failed", measures=measures)
    (row,) = csv.DictReader(io.StringIO(as_csv(summarise([outcome])).decode(), newline=""))
    assert row["measure.said"] == "a\\u0000b\\u001b[2Jc\\u009bd\\u000de\nf"
    assert row["measure.list"].isprintable() and row["measure.\\u0007"] == "'\\u000d=1"


def test_five_equal_differences_are_no_certainty():
    outcomes = [
        Outcome(task="t", seed=seed, condition=name, status="passed", measures={"spent": spent})
        for seed in range(5)
        for name, spent in (("control", 0.1), ("nudge", 0.4))
    ]
    found = summarise(outcomes)["differences"][0]["measures"]["spent"]
    assert (found["interval"], found["p_value"]) == (None, stats.binomtest(5, 5).pvalue)


@pytest.mark.parametrize("pairs", [1, 5, 6, 25])
def test_a_paired_interval_agrees_with_its_test_and_covers_the_truth(pairs):
    tables = [(g, lost) for g in range(pairs + 1) for lost in range(pairs + 1 - g)]
    intervals = numpy.array([paired_difference(*table, pairs) for table in tables])
    for (gained, lost), (low, high) in zip(tables, intervals, strict=True):
        assert (low > 0 or high < 0) == (mcnemar(gained, lost) < 0.05)
        assert low <= (gained - lost) / pairs <= high
    counts = [(gained, lost, pairs - gained - lost) for gained, lost in tables]
    for gain, loss, same in numpy.random.default_rng(0).dirichlet([0.7] * 3, 100):
        chances = stats.multinomial.pmf(counts, pairs, [gain, loss, same])
        covers = (intervals[:, 0] <= gain - loss) & (gain - loss <= intervals[:, 1])
        assert chances[covers].sum() >= 0.95


def test_five_tasks_that_agree_give_no_interval_that_their_test_would_deny():
    outcomes = [
        Outcome(task=f"t{task}", seed=seed, condition=name, status=status)
        for task, seed in itertools.product(range(5), range(10))
        for name, status in (("control", "failed"), ("nudge", "passed"))
    ]
    (found,) = summarise(outcomes)["differences"]
    assert (found["interval"], found["p_value"]) == (None, 0.0625)
    assert found["interval_these_tasks"][0] > 0


def test_pass_at_k_is_the_share_of_all_choices_of_k_attempts():
    attempts = {"a": ["passed", "failed", "passed", "failed", "passed"], "b": ["failed"] * 3}
    attempts["b"] += ["passed", "error"]
    outcomes = [
        Outcome(task=task, seed=seed, condition="c", status=status)
        for task, statuses in attempts.items()
        for seed, status in enumerate(statuses)
    ]

    def share(k, test, error_as):
        known = [[error_as if s == "error" else s for s in one] for one in attempts.values()]
        choices = [itertools.combinations(filter(None, one), k) for one in known]
        return numpy.mean(
            [numpy.mean([test(s == "passed" for s in c) for c in one]) for one in choices]
        )

    rows = summarise(outcomes)["conditions"][0]["attempts"]
    assert [row["k"] for row in rows] == [1, 2, 4]
    for row, (key, test) in itertools.product(rows, [("pass_at_k", any), ("pass_hat_k", all)]):
        expected = [share(row["k"], test, error_as) for error_as in (None, "failed", "passed")]
        assert [row[key], *row[f"{key}_range"]] == pytest.approx(expected)
    assert "40.0% to 50.0%" in as_text(summarise(outcomes))
