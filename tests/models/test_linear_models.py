import numpy as np
import pytest
from reference_trees import simulate_classes
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVC

from methylens import estimators
from methylens.models.factors import fit_factor_model
from methylens.models.linear.discriminant import SHRINKAGE, fit_discriminant
from methylens.models.linear.logistic_regression import fit_logistic_regression
from methylens.models.pca import fit_pca
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.models.scaling import BETA_NOISE, fit_standard_scaler


@pytest.mark.parametrize("features", [6, 300])
def test_svm_decision_values_are_scikit_learns(features):
    x, y = simulate_classes(0, 90, features, 4, shift=0.4)
    scaled = minmax_scale(x.astype(float))
    reference = SVC(kernel="linear", tol=1e-7, decision_function_shape="ovo")
    pairs = estimators.LinearSVM(tol=1e-7).fit(x, y)
    expected = reference.fit(scaled, y).decision_function(scaled)
    np.testing.assert_allclose(x @ pairs.coef_.T + pairs.intercept_, expected, atol=1e-3)
    rest = estimators.LinearSVM(against_rest=True, tol=1e-7).fit(x, y)
    expected = OneVsRestClassifier(reference).fit(scaled, y).decision_function(scaled)
    np.testing.assert_allclose(rest.decision_function(x), expected, atol=1e-3)


@pytest.mark.parametrize(("l1", "l2"), [(0.0, 4.0), (2.0, 1.0)])
def test_elastic_net_probabilities_are_scikit_learns(l1, l2):
    x, y = simulate_classes(1, 120, 12, 3, shift=0.6)
    actual = estimators.ElasticNetClassifier(l1=l1, l2=l2, noise=0, tol=1e-9).fit(x, y)
    settings = {"alpha": l1 + l2, "l1_ratio": l1 / (l1 + l2), "tol": 1e-8, "max_iter": 20_000}
    z = scale(x.astype(float))
    reference = LogisticRegression(solver="saga", random_state=0, **settings).fit(z, y)
    np.testing.assert_allclose(actual.predict_proba(x), reference.predict_proba(z), atol=5e-3)


@pytest.mark.parametrize("features", [5, 80])
def test_the_discriminant_is_its_formula(features):
    x, y = simulate_classes(2, 40, features)
    z = (x - x.mean(0)) / np.sqrt(x.var(0) + BETA_NOISE**2)
    means = np.array([z[y == label].mean(0) for label in range(3)])
    within = np.cov((z - means[y]).T, bias=True)
    inverse = np.linalg.inv(within + SHRINKAGE * within.diagonal().mean() * np.eye(features))
    deviations = z[:, None] - means
    logits = (
        np.log(np.bincount(y)) - np.einsum("nci,ij,ncj->nc", deviations, inverse, deviations) / 2
    )
    actual = fit_discriminant(x, y, 3).predict_scores(x)
    np.testing.assert_allclose(actual - actual[:, :1], logits - logits[:, :1], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", MULTICLASS_CLASSIFIERS)
def test_a_path_equals_separate_fits_at_each_size(name):
    x, y = simulate_classes(3, 100, 60, shift=0.5)
    sizes = (2, 10, 60)
    curve = MULTICLASS_CLASSIFIERS[name].score_path(x[:70], y[:70], x[70:], sizes, 3, 0)
    for size, scores in zip(sizes, curve, strict=True):
        expected = (
            MULTICLASS_CLASSIFIERS[name]
            .fit(x[:70, :size], y[:70], 3, 0)
            .predict_scores(x[70:, :size])
        )
        np.testing.assert_allclose(softmax(scores, 1), softmax(expected, 1), atol=0.03)


def test_the_factor_model_conditions_as_a_full_gaussian_does():
    x, _ = simulate_classes(4, 80, 30)
    factors, sample = fit_factor_model(x, 3), x[0].copy()
    sample[::3] = np.nan
    is_observed = ~np.isnan(sample)
    covariance = factors.loadings.T @ factors.loadings + np.diag(factors.noise**2)
    deviations = (sample - factors.center)[is_observed]
    solved = np.linalg.solve(covariance[np.ix_(is_observed, is_observed)], deviations)
    posterior = factors.compute_posterior(sample)
    expected = covariance[np.ix_(~is_observed, is_observed)] @ solved
    np.testing.assert_allclose(
        posterior.mean @ factors.loadings[:, ~is_observed], expected, atol=1e-3
    )
    assert posterior.distance == pytest.approx(
        np.sqrt(deviations @ solved / is_observed.sum()), rel=1e-3
    )


@pytest.mark.parametrize("name", MULTICLASS_CLASSIFIERS)
def test_stored_arrays_restore_the_scores(name):
    x, y = simulate_classes(5)
    classifier = MULTICLASS_CLASSIFIERS[name]
    model = classifier.fit(x, y, 3, 0)
    restored = classifier.load(model.to_arrays() | {"unrelated": np.zeros(1)})
    np.testing.assert_array_equal(restored.predict_scores(x), model.predict_scores(x))


@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_pca_equals_scikit_learns(shape):
    x = np.random.default_rng(0).normal(size=shape)
    actual, expected = fit_pca(x - x.mean(0), 4), PCA(4).fit(x)
    np.testing.assert_allclose(actual.axes, expected.components_, atol=1e-9)
    np.testing.assert_allclose(actual.variances, expected.singular_values_**2 / len(x))
    assert len(fit_pca(x - x.mean(0)).axes) == min(len(x) - 1, x.shape[1])


def test_the_scaler_skips_missing_values_and_maps_constants_to_zero():
    x = np.random.default_rng(0).normal(size=(20, 4))
    x[:, 1], x[::3, 2] = 0.1, np.nan
    np.testing.assert_allclose(fit_standard_scaler(x).transform(x), scale(x), atol=1e-9)


def test_logistic_regression_has_zero_gradient_and_tolerates_one_class():
    x, y = simulate_classes(6, classes=2)
    model = fit_logistic_regression(x, y, 3.0)
    residuals = y - expit(model.predict_log_odds(x))
    np.testing.assert_allclose(x.T @ residuals, 3 * model.coefficients, atol=1e-3)
    assert (fit_logistic_regression(x, 0 * y, 3.0).predict_log_odds(x) < 0).all()
