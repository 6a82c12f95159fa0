"""The linear probe, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegressionCV, Ridge
from sklearn.metrics import log_loss

from leaflight.labels import LabelSpace
from leaflight.models import linear_probe
from leaflight.models.linear_probe import fit_probe

LABELS = LabelSpace("multiclass", tuple("abcd"))


def blobs(count, seed, shares=(0.55, 0.25, 0.15, 0.05), width=120):
    random = np.random.default_rng(seed)
    classes = random.choice(len(shares), count, p=shares)
    centres = np.random.default_rng(0).normal(0, 0.25, (len(shares), width))
    # Features differ in their level and their scale, as a network's do.
    features = (centres[classes] + random.normal(size=(count, width))) * np.linspace(0.5, 3, width) + 7
    return torch.tensor(features).float(), torch.eye(len(shares))[classes]


@pytest.mark.parametrize("seed", range(3))
def test_it_is_as_good_as_logistic_regression(seed):
    (features, targets), (fresh, truth) = blobs(300, seed), blobs(3000, seed + 10)
    probe = fit_probe(features, targets, LABELS)
    found = log_loss(truth, (fresh @ probe.weight.T + probe.bias).double().softmax(dim=1))
    centre, spread = features.mean(dim=0), features.std(dim=0)
    oracle = LogisticRegressionCV(Cs=6, cv=3, scoring="neg_log_loss", l1_ratios=(0,))
    oracle.fit((features - centre) / spread, targets.argmax(dim=1))
    assert found < 1.15 * log_loss(truth, oracle.predict_proba(((fresh - centre) / spread).double()))


def test_a_left_out_row_is_predicted_as_by_a_fit_without_it():
    features, targets = (each.double() for each in blobs(30, 0, width=50))
    features = (features - features.mean(dim=0)) / 20
    found = linear_probe._left_out(linear_probe._gram(features), targets, 0.2)
    for row in (0, 17):
        others = np.arange(30) != row
        expected = Ridge(0.2).fit(features[others], targets[others]).predict(features[[row]])[0]
        assert found[row].numpy() == pytest.approx(expected, abs=1e-3)


def test_it_takes_the_emphasis_that_suits_the_rows():
    features, targets = blobs(200, 0)
    features = torch.cat([features, torch.randn(200, 2000, generator=torch.Generator().manual_seed(0))], dim=1)
    useful = (torch.arange(2120) < 120).float()
    for emphases in ([1 - useful, useful], [useful, 1 - useful]):
        assert not fit_probe(features, targets, LABELS, emphases).weight[:, 120:].any()


def test_a_rare_label_of_several_gets_its_own_share():
    random = np.random.default_rng(0)
    targets = torch.tensor(random.random((1400, 3)) < [0.5, 0.2, 0.03]).float()
    features = (
        targets @ torch.tensor(random.normal(0, 0.3, (3, 60))).float()
        + torch.tensor(random.normal(size=(1400, 60))).float()
    )
    probe = fit_probe(features[:700], targets[:700], LabelSpace("multilabel", tuple("abc")))
    probabilities = (features[700:] @ probe.weight.T + probe.bias).sigmoid()
    assert probabilities.mean(dim=0).numpy() == pytest.approx(targets.mean(dim=0).numpy(), rel=0.35)


@pytest.mark.parametrize("features", [torch.ones(2, 5), torch.eye(2, 5), torch.zeros(8, 5)])
def test_hardly_any_rows_give_numbers(features):
    probe = fit_probe(features, torch.eye(4)[torch.arange(len(features)) % 2], LABELS)
    assert probe.weight.isfinite().all() and probe.bias.isfinite().all()
