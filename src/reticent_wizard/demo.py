"""The start of `--demo`: a made-up staff survey, with what anyone at the firm would know of it."""

from dataclasses import replace

from reticent.examples import employee_survey
from reticent_wizard.forms import Form
from reticent_wizard.looking import look_at
from reticent_wizard.state import Draft, Wizard
from reticent_wizard.uploads import File

_PEOPLE = 5000
_ANSWERS = {"bounds": [1.0, 5.0], "keys": [1, 2, 3, 4, 5]}
_PUBLIC: dict[str, dict[str, object]] = {
    "region": {"keys": ["North", "South", "East", "West"]},
    "department": {"keys": ["Engineering", "Operations", "Sales", "Support", "Finance", "People"]},
    "tenure": {"bounds": [0.0, 40.0]},
    **{name: {**_ANSWERS} for name in ("engagement", "manager_support", "work_life_balance")},
}


def start_demo(wizard: Wizard) -> None:
    file = File(wizard.shelf.folder / "demo_survey.csv", is_copy=False)
    if not file.path.exists():
        employee_survey(_PEOPLE).write_csv(file.path)
    look, like = look_at(file, Form(), wizard.shelf)
    columns = {name: c.model_copy(update=_PUBLIC.get(name)) for name, c in look.columns.items()}
    look = replace(look, columns=columns)
    budget = {"people": str(_PEOPLE), "title": "Employee survey"}
    wizard.file, wizard.draft = (
        file,
        Draft(look, {**look.typed(like), "unit": "one"}, budget=budget),
    )
    wizard.notice = "This is a made-up staff survey, so try anything. No row is a real person."
