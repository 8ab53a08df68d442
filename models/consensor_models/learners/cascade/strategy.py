"""All that is worked out from the evidence now and then, so that a step is a look-up."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from consensor_models.arrays import Bools, Floats, Ints
from consensor_models.ensemble import Ensemble
from consensor_models.learners.cascade.evidence import Model
from consensor_models.learners.cascade.lineup import Selection, Terms
from consensor_models.learners.cascade.plan import Plan
from consensor_models.learners.cascade.probes import Probes
from consensor_models.learners.cascade.trial import Trial

SELECTION_TRIAL: Final = 1024
PLAN_TRIAL: Final = 4096


@dataclass(frozen=True)
class Strategy:
    model: Model
    plan: Plan
    probes: Probes
    opening_risk: float
    """The mean risk after the first step."""

    @classmethod
    def of(
        cls, ensemble: Ensemble, model: Model, prices: Floats, usable: Bools, seed: int
    ) -> "Strategy":
        sources, terms = model.sources, Terms.of(ensemble, prices)

        def trial(size: int) -> Trial:
            return Trial(model.mixture, sources, ensemble.class_losses, size, seed)

        lineup = Selection(ensemble, sources, terms, usable).lineup(trial(SELECTION_TRIAL))
        drawn = trial(PLAN_TRIAL)
        plan = Plan(drawn, sources, lineup, terms)
        rungs, shares = plan.mix(np.inf if ensemble.budget is None else ensemble.budget)
        rate = terms.rates[rungs[1] - 1]
        risks = drawn.stage(plan.first_steps[rungs[shares.argmax()]]).risk
        risk = float(drawn.weight @ risks)
        # No answer can prevent more than the risk, so a dearer source is not worth knowing.
        worthy = (rate * prices < np.quantile(risks, 0.98)) & sources.awaited
        scale = min(
            plan.spend[-1] + risk / rate / 2, np.inf if ensemble.budget is None else ensemble.budget
        )
        return cls(model, plan, Probes.of(prices, model.support, worthy, usable, scale), risk)

    def pace(self, allowance: float) -> tuple[Ints, Floats, float]:
        """The plan's two rungs, their shares, and the share of probes, that spend `allowance`."""
        spare = max(allowance - self.plan.spend[0], 0) / 2
        probing = 1.0 if self.probes.spend <= spare else spare / self.probes.spend
        return *self.plan.mix(allowance - probing * self.probes.spend), probing
