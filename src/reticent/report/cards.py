"""Which relationships a contingency table measured, and how well. It reads noisy values alone."""

import math
from functools import reduce

import numpy as np

from reticent.charts.cards import ColumnCard, ModelCard, Relationship
from reticent.charts.text import label
from reticent.mechanisms.marginals import Clique
from reticent.synthesis.structure import cells, components
from reticent.synthesis.survey import LEFT_OUT
from reticent.synthesis.table import ContingencyTable

_MARGIN_IN_STDS = 2.12
"""It covers 95% of Laplace draws, and more of Gaussian ones."""


def card_of(table: ContingencyTable, truncation: str) -> ModelCard:
    survey, places = table._survey, range(len(table._axes))
    cliques = list(dict.fromkeys(each.columns for each in survey.marginals))
    linked = components(len(places), cliques)

    def kind(first: int, second: int) -> str:
        if first == second:
            return "same"
        if any(first in clique and second in clique for clique in cliques):
            return "measured"
        return "linked" if linked[first] == linked[second] else "apart"

    relationships = [_relationship(table, clique) for clique in cliques]
    return ModelCard(
        round(survey.total),
        truncation,
        [_column(table, i) for i in places],
        sorted(relationships, key=lambda each: -each.strength),
        [[kind(first, second) for second in places] for first in places],
    )


def _column(table: ContingencyTable, column: int) -> ColumnCard:
    axis, survey = table._axes[column], table._survey
    found = survey.is_chosen(column)
    how = "bins" if axis.cuts is not None else "chosen privately" if found else "listed"
    has_nulls = bool(survey.groups[column][-1] != LEFT_OUT)
    return ColumnCard(
        label(axis.name),
        f"{axis.size - 1:,} {how}",
        survey.sizes[column] - has_nulls,
        _MARGIN_IN_STDS * table.std(axis.name),
        has_nulls,
    )


def _relationship(table: ContingencyTable, clique: Clique) -> Relationship:
    """Half of an L1 distance is the part of the rows that must move."""
    model, survey = table._model, table._survey
    names = [table._axes[i].name for i in clique]
    size, std = cells(survey.sizes, clique), table.std(names)
    unrelated = reduce(np.multiply.outer, (model.marginal((i,)) for i in clique))
    return Relationship(
        list(map(label, names)),
        size,
        _MARGIN_IN_STDS * std,
        float(np.abs(model.marginal(clique) - unrelated).sum() / 2),
        math.sqrt(2 / math.pi) * std * size / 2 / max(survey.total, 1),
    )
