"""The two things for which the wizard opens the private rows between step 1 and publishing.

It warns the curator of a list that matches nothing, and it asks the ledger for a price. Neither
has any part in a plan or a forecast.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from reticent import PrivacyLoss, facade
from reticent.facade import Dataset, Declaration, Plan, label
from reticent_wizard.groups import Filter, Group
from reticent_wizard.sql import membership
from reticent_wizard.statistics import Statistic
from reticent_wizard.synthetic import Part
from reticent_wizard.workspace import as_toml, write_release


@dataclass
class PrivateRows:
    dataset: Dataset
    _matches: dict[Group | Filter, bool] = field(default_factory=dict)
    _priced: tuple[Declaration, Plan] | None = None

    def warnings(self, part: Statistic | Part) -> list[str]:
        """Only a whole list is judged. A warning for each group would let the rows choose them."""
        if isinstance(part, Part):
            return list(self._unmatched([part.group], []))
        groups = [group for each in part.members for group in each.groups]
        return list(self._unmatched(dict.fromkeys(groups), [*part.filters, part.condition]))

    def _unmatched(
        self, groups: Iterable[Group | None], tests: Iterable[Filter | None]
    ) -> Iterator[str]:
        for group in filter(None, groups):
            if group.keys and not self._is_matched(group):
                what = f"{group.period}s" if group.period else "groups"
                yield f"None of the {what} of {label(group.column)} matches any row."
        for test in filter(None, tests):
            # A misspelt "is not" would keep the very rows that it was to leave out.
            sought = replace(test, test="eq") if test.test == "ne" else test
            if sought.test in ("eq", "in") and not self._is_matched(sought):
                yield f"There is no row where {label(str(sought))}."

    def _is_matched(self, part: Group | Filter) -> bool:
        if part not in self._matches:
            self._matches[part] = facade.any_row(self.dataset, part.column, membership(part))
        return self._matches[part]

    def price(self, declared: Declaration, plan: str, scratch: Path) -> PrivacyLoss:
        """What the ledger would charge now. The file is read once, to tell which snapshot it is."""
        (folder := scratch / "price").mkdir(exist_ok=True)
        like = self._priced[1] if self._priced and self._priced[0] == declared else None
        opened = Plan(write_release(folder, as_toml(declared), plan), rehearsal=True, like=like)
        self._priced = declared, opened
        return facade.as_kept(opened.cost())
