"""Whether a quantile can be fitted to a model, and to so many rows."""

from collections.abc import Iterator

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import LOW_WEIGHT


def check_support(problem: Problem) -> None:
    """Raise a ``ValueError`` for a model whose quantile would be biased."""
    if problem.groups:
        raise ValueError(
            "'quantile' cannot be used with group-specific terms: its working likelihood would "
            f"bias their variances. Make '{problem.groups[0].factor}' a common term, or leave it "
            "out and pass it to calibrate() as 'cluster'."
        )
    if problem.is_latent:
        raise ValueError(
            "'quantile' cannot be used with a censored or truncated response: the hidden part "
            "would be taken from the working likelihood, whose tails are not the noise's."
        )


def too_few_beyond(problem: Problem, weights: Floats, quantile: float) -> Iterator[str]:
    """Warn if the good rows on the quantile's thinner side are too few for the coefficients."""
    good = float(problem.frequencies @ (weights >= LOW_WEIGHT))
    if (beyond := round(good * min(quantile, 1 - quantile), 1)) < problem.fewest_rows:
        yield (
            f"Only about {beyond:g} of the {good:,.0f} good rows lie "
            f"{'above' if quantile > 0.5 else 'below'} the {quantile} quantile, and it takes "
            f"{problem.fewest_rows} to estimate it with these terms. Its intervals cannot be "
            "trusted. Choose a quantile nearer to 0.5, drop terms or add rows."
        )
