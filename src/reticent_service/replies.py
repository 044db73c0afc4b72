"""The forms of the service's JSON, for its description. Later releases may add fields."""

from typing import Any, Literal

from pydantic import BaseModel, Field

_Rows = list[dict[str, Any]]


class Error(BaseModel):
    error: str = Field(description="The cause, and on its second line the fix.")


class Loss(BaseModel):
    """It has one of epsilon and rho."""

    epsilon: float | None = None
    rho: float | None = None
    delta: float
    share: float = Field(description="Of the dataset's total.")
    words: str
    exact: list[str] = Field(description="The measure, and then the amount and delta as fractions.")


class Budget(BaseModel):
    analyst: str
    status: Literal["active", "suspended", "expired", "revoked", "curator"]
    expires: str | None
    faults: int
    frozen: str | None = Field(description="Why the curator has stopped all answers, if they have.")
    allowance: Loss
    spent: Loss
    left: Loss = Field(description="Of the allowance or of the total, whichever is less.")


class Spending(BaseModel):
    total: Loss
    spent: Loss
    left: Loss
    frozen: str | None
    analysts: list[Budget]


class Column(BaseModel):
    name: str
    type: str
    bounds: list[float] | None = None
    keys: list[Any] | None = None
    labels: list[str] | None = None


class Dataset(BaseModel):
    name: str
    protects: str
    total: Loss
    reuse: bool
    identifier: str | None
    periods: str | None
    columns: list[Column]
    public_tables: dict[str, list[Column]]
    default_share: float
    least_share: float
    budget: Budget
    facts: str | None = Field(None, description="The same, for dp.connect.")


class Datasets(BaseModel):
    datasets: list[Dataset]


class Charge(BaseModel):
    entry: int
    time: str
    query: str
    request: dict[str, Any] | None = Field(description="Where it was in SQL, what asks it again.")
    cost: Loss
    status: Literal["answer stored", "no answer stored", "retracted"]


class History(BaseModel):
    entries: list[Charge]


class ResultColumn(BaseModel):
    name: str
    type: str
    is_margin: bool = Field(description="Whether it is an end of an interval, or the like.")


class Table(BaseModel):
    entry: int
    cost: Loss = Field(description="What was paid for it, now or earlier.")
    guarantee: str
    columns: list[ResultColumn] | None = None
    rows: _Rows | None = None
    notes: list[str] | None = None
    chosen: dict[str, Any] | None = None
    chart: str | None = None
    release: str | None = None


class _Priced(BaseModel):
    charged: bool = Field(description="Whether this request paid anything.")
    left: Loss


class Result(Table, _Priced):
    pass


class Results(_Priced):
    releases: dict[str, Table]


class Forecast(_Priced):
    cost: Loss = Field(description="What it would be charged now.")
    seconds: float = Field(description="How long its rows would take, or 0 if it needs none.")
    summary: _Rows | str
    columns: list[ResultColumn] | None = Field(None, description="Where Arrow was asked for.")
    refusal: str | None = Field(description="Why it cannot be paid for, if it cannot.")
