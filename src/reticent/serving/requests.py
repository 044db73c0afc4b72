"""All that an analyst may say: a query and a budget."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Above0 = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Exact = Annotated[str, Field(pattern=r"^[0-9]{1,400}(/[1-9][0-9]{0,400})?$")]
_Plan = dict[str, Any] | str
_Name = Annotated[str, Field(max_length=500)]
MOST_IN_A_BATCH = 500


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Written(_Strict):
    """One query, as SQL or as a plan."""

    sql: str | None = Field(None, examples=["SELECT COUNT(*) AS n FROM data"])
    plan: _Plan | None = Field(None, description="A plan, as dp.connect writes it.")
    more_plans: list[_Plan] = Field([], max_length=50, description="Those that share its budget.")
    rollup: bool = Field(False, description="Also give the totals of the leading keys.")

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if (self.sql is None) == (self.plan is None) or (self.more_plans and self.plan is None):
            raise ValueError("give either sql or plan")
        return self


class Spending(_Strict):
    """With no budget, a request takes the curator's default."""

    epsilon: _Above0 | _Exact | None = Field(None, description="A number, or a fraction as text.")
    rho: _Above0 | _Exact | None = None
    delta: Annotated[float, Field(ge=0, lt=1)] | _Exact | None = None
    share: Annotated[float, Field(gt=0, le=1)] | None = Field(None, description="Of the total.")
    dry_run: bool = Field(False, description="Give the price and the error, and charge nothing.")
    alpha: float = Field(0.05, ge=1e-30, lt=1, description="The chance that an interval misses.")

    def amounts(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("epsilon", "rho", "delta", "share")}
        return {n: Fraction(x) if isinstance(x, str) else x for n, x in named.items()}


class QueryRequest(Written, Spending):
    accuracy: _Above0 | None = Field(None, description="The largest error, at 95%.")
    column: _Name | None = Field(None, description="The one statistic that is to have it.")
    group_size: int | None = Field(None, gt=0, description="For a mean, a guess at its rows.")
    spend: bool = Field(True, description="With false, answer from what is stored, or refuse.")
    format: Literal["json", "arrow", "csv", "chart", "release"] = Field(
        "json", description='"chart" adds HTML to the JSON, and "release" is for dp.connect.'
    )


class Member(Written):
    weight: _Above0 | None = None
    accuracy: _Above0 | None = None


class BatchRequest(Spending):
    queries: dict[_Name, Member] = Field(min_length=1, max_length=MOST_IN_A_BATCH)
    consistent: bool = True
    nonnegative: bool = False
    format: Literal["json", "release"] = "json"
