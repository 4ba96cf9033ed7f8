"""What each estimator's name stands for. Nothing else asks for the name."""

from typing import NamedTuple

from mlsem.errors import SemError


class Estimator(NamedTuple):
    """A discrepancy, a rule for standard errors, a rule for the test, and an information matrix.

    The discrepancy is "normal" for a likelihood. For least squares it names the weights: "gls",
    or the "full" inverse of the statistics' covariance, its "diagonal", or the "identity".
    """

    name: str
    discrepancy: str
    se: str
    test: str
    information: str = "expected"

    @property
    def least_squares(self) -> bool:
        """Whether there is no likelihood."""
        return self.discrepancy != "normal"

    @property
    def scales_test(self) -> bool:
        """Whether χ² is corrected by the data's higher moments."""
        return self.test in ("satorra.bentler", "scaled.shifted", "yuan.bentler.mplus")

    @property
    def normal_theory(self) -> bool:
        """Whether least squares takes its weights from normal theory, not from the cases."""
        return self.discrepancy == "gls" or self.test == "browne.residual.nt"

    @property
    def needs_cases(self) -> bool:
        """Whether summary statistics are not enough."""
        plain = self.se in ("standard", "robust.sem.nt", "none") and not self.scales_test
        return not plain or (self.least_squares and not self.normal_theory)


ESTIMATORS = {
    estimator.name.lower(): estimator
    for estimator in (
        Estimator("ML", "normal", "standard", "standard"),
        Estimator("MLM", "normal", "robust.sem", "satorra.bentler"),
        Estimator("MLMV", "normal", "robust.sem", "scaled.shifted"),
        Estimator("MLR", "normal", "robust.huber.white", "yuan.bentler.mplus", "observed"),
        Estimator("GLS", "gls", "standard", "standard"),
        Estimator("WLS", "full", "standard", "standard"),
        Estimator("DWLS", "diagonal", "robust.sem.nt", "browne.residual.nt"),
        Estimator("WLSM", "diagonal", "robust.sem", "satorra.bentler"),
        Estimator("WLSMV", "diagonal", "robust.sem", "scaled.shifted"),
        Estimator("ULS", "identity", "robust.sem.nt", "browne.residual.nt"),
        Estimator("ULSM", "identity", "robust.sem", "satorra.bentler"),
        Estimator("ULSMV", "identity", "robust.sem", "scaled.shifted"),
    )
}
ERRORS = ("standard", "robust", "robust.sem", "robust.huber.white", "bootstrap", "boot", "none")


def adapted(name: str | None, ordinal: bool, ranks: bool, missing: str, design: str) -> Estimator:
    """Return the named or default estimator, as these data call for it.

    `design` names the option, if any, by which rows are not independent and equally weighted.
    """
    estimator = ESTIMATORS[name or ("wlsmv" if ordinal else "ml")]
    if ordinal and estimator.discrepancy in ("normal", "gls"):
        raise SemError(
            f"estimator='{estimator.name}' does not go with ordinal items. Use WLSMV, which is "
            "their default, or treat them as continuous with ordered=False."
        )
    if ranks and (name not in (None, "ml", "mlm", "mlmv") or design or missing != "listwise"):
        culprit = design or (f"missing='{missing}'" if missing != "listwise" else estimator.name)
        raise SemError(
            f"ranks=True does not go with {culprit}. Leave one out: on the values themselves, "
            "estimator='MLR' also allows for skewness and heavy tails."
        )
    if missing == "pairwise" and not ordinal:
        raise SemError("missing='pairwise' is for ordinal items. Otherwise use missing='fiml'.")
    if estimator.least_squares and (design or missing in ("fiml", "ml.x")):
        advice = "Use estimator='MLR', which does."
        if ordinal and design:
            advice = (
                "Treat the items as continuous, with ordered=False and estimator='MLR', which is "
                "sound with five or more categories that are not very skewed."
            )
        elif ordinal:
            advice = "For ordinal items, use missing='pairwise'."
        raise SemError(f"{estimator.name} does not go with {design or 'FIML'}. {advice}")
    if ranks:
        return ESTIMATORS["mlm" if name == "mlm" else "mlmv"]._replace(name="ML on ranks")
    if ordinal and estimator.se == "robust.sem.nt":
        return estimator._replace(se="robust.sem", test="unscaled")
    if design and estimator.name == "ML":  # plain errors and tests would ignore the design
        return ESTIMATORS["mlr"]._replace(name="ML")
    return estimator._replace(information="observed") if missing in ("fiml", "ml.x") else estimator


def overridden(estimator: Estimator, se: str | None, information: str | None) -> Estimator:
    """Apply the user's choice of standard errors and information, where that is valid."""
    if se == "robust":
        se = "robust.huber.white" if estimator.information == "observed" else "robust.sem"
    if se == "standard" and estimator.se != "standard" and estimator.name[:3] not in ("MLM", "MLR"):
        raise SemError(
            f"se='standard' would be wrong for these data and {estimator.name}. Leave it out."
        )
    information = information or ("observed" if se == "robust.huber.white" else None)
    if information == "observed" and (estimator.least_squares or estimator.name == "ML on ranks"):
        raise SemError(
            f"{estimator.name} has no observed information and no Huber-White errors. Leave out "
            "information and se."
        )
    return estimator._replace(
        se="bootstrap" if se == "boot" else se or estimator.se,
        information=information or estimator.information,
    )
