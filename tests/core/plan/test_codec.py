import json
import math

import polars as pl
from support import noiseless

import reticent as dp
from reticent.core.plan.codec import to_json


def form(limit=1.0, bounds=(0, 10), keys=("a", "b"), signed=False):
    query = noiseless({"g": ["a"], "x": [1.0]}).filter(pl.col.x < limit).group_by("g")
    query = query.agg(dp.len(signed=signed), pl.col.x.dp.sum(bounds)).with_keys({"g": keys})
    return to_json(query._aggregate)


def test_the_same_question_has_the_same_versioned_text():
    assert form() == form(bounds=[0.0, 10.0])
    assert json.loads(form())["version"] == 1


def test_every_difference_shows():
    forms = [form(), form(bounds=(0, 11)), form(keys=["a"]), form(signed=True)]
    forms += [form(limit=limit) for limit in (math.inf, -math.inf, math.nan, 1 + 2**-52)]
    assert len(set(forms)) == len(forms)
