"""The one way from a plan to a published answer."""

from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.aggregates import analyse
from reticent.noise.entropy import is_seeded
from reticent.plan.tables import Aggregate
from reticent.release.answer import add_noise, rehearse
from reticent.release.calibration import calibrate
from reticent.release.curator import Curator
from reticent.release.result import Release


def release(curator: Curator, query: Aggregate, budget: PrivacyLoss | None) -> Release:
    """Everything that can refuse comes before the charge, and every private row after it."""
    shape = analyse(query, curator.catalog)
    unlimited = curator.ledger.balance().total.unlimited
    with curator.turn:
        calibration = calibrate(shape, curator.budget_for(budget))
        rehearse(calibration)
        curator.ledger.charge(calibration.cost)
    reading = curator.engine.read(shape.query, shape.keys.schema, shape.person)
    answer = add_noise(calibration, reading)
    return Release(answer, calibration.cost, curator.protects, not (unlimited or is_seeded()))
