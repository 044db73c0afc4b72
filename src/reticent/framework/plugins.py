"""Steps of your own. They are trusted: the guarantee is only as true as their maps."""

from typing import Any

from reticent.core.errors import InvalidInputError
from reticent.framework.core import Function, Measurement, Transformation, require_member
from reticent.framework.distances import Measure, Metric, read_measure, read_metric
from reticent.framework.domains import Domain, read_domain


def make_user_transformation(
    input_domain: Domain,
    input_metric: Metric,
    output_domain: Domain,
    output_metric: Metric,
    function: Function,
    stability_map: Function,
) -> Transformation:
    """A transformation whose `stability_map` takes an input distance to an output distance."""
    given, gives = read_metric(input_metric), read_metric(output_metric)
    _require_functions(function, stability_map)

    def checked(value: Any) -> Any:
        # Later steps rely on the output domain, for bounds above all.
        result = function(value)
        require_member(output_domain, result)
        return result

    def bound(distance: Any) -> Any:
        return gives._read(stability_map(given._show(distance)))

    return Transformation(
        read_domain(input_domain), given, checked, bound, read_domain(output_domain), gives
    )


def make_user_measurement(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    function: Function,
    privacy_map: Function,
    TO: object = None,
) -> Measurement:
    """A measurement whose `privacy_map` takes an input distance to a loss."""
    given, measure = read_metric(input_metric), read_measure(output_measure)
    _require_functions(function, privacy_map)

    def bound(distance: Any) -> Any:
        return measure._read(privacy_map(given._show(distance)))

    return Measurement(read_domain(input_domain), given, function, bound, measure)


def _require_functions(*functions: object) -> None:
    if not all(map(callable, functions)):
        raise InvalidInputError("A step of your own needs a function and a map, both callable.")
