"""`reticent explain`."""

from typing import Annotated

from typer import Option


def explain(
    epsilon: Annotated[float | None, Option(help="The loss, as epsilon.")] = None,
    delta: Annotated[float | None, Option(help="Its delta, if any.")] = None,
    rho: Annotated[float | None, Option(help="The loss as rho, in place of epsilon.")] = None,
    prior: Annotated[float, Option(help="How sure an attacker is beforehand.")] = 0.5,
    population: Annotated[int | None, Option(help="The number of people, to check delta.")] = None,
) -> None:
    """Say what a privacy loss promises, in plain words."""
    import reticent as dp

    print(dp.loss_of(epsilon, delta, rho).explain(prior, population))
