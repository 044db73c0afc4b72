"""Steps 3 and 4: the budget and the error that it buys, and the one button that spends any."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import Blueprint, get_template_attribute, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge

from reticent import PrivacyLoss, ReticentError, facade
from reticent_wizard import previews, spending, synthetic
from reticent_wizard.forms import Form
from reticent_wizard.history import records
from reticent_wizard.inspection import MOST_BYTES, receive
from reticent_wizard.proposals import Proposal, propose
from reticent_wizard.recap import recap
from reticent_wizard.releasing import Job, relabel
from reticent_wizard.state import active, current, go
from reticent_wizard.statistics import Statistic
from reticent_wizard.workspace import ANSWERS, Kept, Known

budget_page = Blueprint("budget", __name__, url_prefix="/accuracy")


def outlook() -> dict[str, Any]:
    """What the form leads to as it stands, for this page and the next."""
    wizard, draft = current(), active()
    table, known = draft.ready, wizard.known
    total = table.declared.budget.loss if table.is_fixed else None
    total, left = (known.ledger.total, known.ledger.remaining) if known else (total, total)
    people = {"people": str(table.declared.population or "")}
    is_weighted = any(typed.get("weight") for typed in draft.asked.values())
    usual = spending.defaults(draft.budget, total, left) | {
        "sample": "yes" if is_weighted else "no"
    }
    draft.budget = usual | people | draft.budget
    if not table.declared.unit.identifier:
        # It was asked of an earlier file, and this one's page has no field to correct it in.
        draft.budget.pop("rows_most", None)
    form, is_rows = Form(draft.budget), draft.output == "rows"
    seen = (_rows if is_rows else _report)(form, known, total, left)
    proposal = seen["proposal"]
    # A report on some partitions may fit where one on the whole table would not.
    is_partial = known and table.declared.partitions and not is_rows
    return {
        "is_relabelled": False,
        "full_cost": proposal and proposal.cost,
        "warnings": {name: draft.warnings(each) for name, each in seen["parts"].items()},
        **seen,
        "is_rows": is_rows,
        "noun": "table" if is_rows else "report",
        "mistakes": form.errors,
        "may_fit": bool(proposal and (proposal.is_affordable or seen["repeat"] or is_partial)),
        "promise": _promise(proposal) if proposal else [],
        "known": known,
        "total": total,
    }


def _report(
    form: Form, known: Known | None, total: PrivacyLoss | None, left: PrivacyLoss | None
) -> dict[str, Any]:
    draft = active()
    seen = _priced(draft.statistics, form, known, total, left)
    if (
        known
        and not draft.ready.declared.reuse
        and seen["proposal"]
        and seen["proposal"].cost.amount
    ):
        # Before budgets had reuse, plans matched text exactly. A repeat of one stays free.
        exact = _priced(
            draft.statistics_with({"case": "exact"}), Form(form.values), known, total, left
        )
        if exact["proposal"] and not exact["proposal"].cost.amount:
            return exact
    return seen


def _priced(
    statistics: dict[str, Statistic],
    form: Form,
    known: Known | None,
    total: PrivacyLoss | None,
    left: PrivacyLoss | None,
) -> dict[str, Any]:
    wizard, proposal = current(), None
    wanted = spending.read_spending(form, statistics, total, left)
    with wizard.refusing(form, "way"):
        proposal = propose(active().ready, statistics, wanted, form, wizard.scratch)
    seen = {"proposal": proposal, "repeat": None, "parts": statistics}
    if proposal is None:
        return seen
    publisher = wizard.publisher(known)
    priced = replace(proposal, cost=publisher.price(proposal))
    repeat = publisher.earlier_report(priced)
    return seen | {"proposal": priced, "repeat": repeat, "full_cost": proposal.cost}


def _rows(
    form: Form, known: Known | None, total: PrivacyLoss | None, left: PrivacyLoss | None
) -> dict[str, Any]:
    """A delta is always offered. The library takes it only for keys, or for less noise."""
    wizard, table, columns = current(), active().ready, active().columns
    wanted = spending.read_share(form, total, left)
    wanted = wanted.with_delta(needed=any(each.chooses_keys for each in columns))
    max_rows = synthetic.read_max_rows(Form(active().described), table)
    recipe, proposal = synthetic.recipe_of(columns, max_rows, wanted, form), None
    with wizard.refusing(form, "percent"):
        proposal = None if form.errors else synthetic.propose(table, recipe, wanted)
    repeat = proposal and wizard.publisher(known).earlier_rows(recipe)
    parts = synthetic.parts_of(columns)
    is_relabelled = repeat and repeat.recipe.formats != recipe.formats
    seen = {"proposal": proposal, "repeat": repeat, "parts": parts, "recipe": recipe}
    return seen | {"is_relabelled": is_relabelled}


@budget_page.get("/", endpoint="show")
def show_budget() -> ResponseReturnValue:
    seen = outlook()
    return render_template(
        "budget.html",
        seen=seen,
        form=current().form(active().budget),
        unit=active().ready.declared.unit,
        levels=spending.LEVELS,
        reports=spending.REPORTS,
        percents=spending.PERCENTS,
        weights=spending.WEIGHTS,
        algorithms=synthetic.ALGORITHMS,
    )


def _take_form() -> None:
    """The share follows the number of reports, unless it was changed too."""
    before, typed = active().budget, request.form.to_dict()
    percent = spending.PERCENTS.get(typed.get("reports", ""))
    is_new = typed.get("reports") != before.get("reports", "4")
    if percent and is_new and typed.get("percent") in (None, before.get("percent")):
        typed["percent"] = percent
    active().budget |= typed


@budget_page.post("/save")
def save() -> ResponseReturnValue:
    """Gives the parts of the page that follow the form, each by its id."""
    _take_form()
    seen = outlook()

    def part(name: str, *arguments: object) -> str:
        return str(get_template_attribute("outlook.html", name)(seen, *arguments))

    verdicts = {f"verdict-{name}": part("verdict", name) for name in seen["parts"]}
    return {"cost": part("cost"), "promise": part("promise"), **verdicts}


@budget_page.post("/")
def proceed() -> ResponseReturnValue:
    _take_form()
    if mistakes := outlook()["mistakes"]:
        return go(".show", mistakes)
    active().is_budgeted = True
    after = {"preview": ".preview", "stay": ".show"}.get(request.args.get("then", ""))
    return go(after or "review.show")


@budget_page.get("/preview")
def preview() -> ResponseReturnValue:
    wizard, draft, seen = current(), active(), outlook()
    if (proposal := seen["proposal"]) is None or seen["is_rows"]:
        wizard.errors = seen["mistakes"]
        return redirect(url_for(".show"))
    form, table, trials = wizard.form({}), draft.ready, []
    try:
        rows, statistics = None, draft.statistics
        if file := draft.public:
            rows = previews.public_rows(file, draft.inspection, table, statistics, wizard.workspace)
        trials = previews.preview(proposal, table, statistics, rows)
    except ReticentError as error:
        form.refuse("file", wizard.plain(error))
        _forget_public()
    wanted = round(proposal.spending.people * proposal.spending.rows_each)
    return render_template(
        "preview.html",
        form=form,
        trials=trials,
        public=draft.public,
        rows=min(wanted, previews.MOST_ROWS),
        is_cut=wanted > previews.MOST_ROWS,
    )


@budget_page.post("/preview")
def choose_public() -> ResponseReturnValue:
    wizard = current()
    _forget_public()
    try:
        if upload := request.files.get("file"):
            active().public = receive(upload, wizard.scratch)
        elif "made-up" not in request.form:
            wizard.errors = {"file": "Choose a file first."}
    except RequestEntityTooLarge:
        wizard.errors = {"file": f"The most is {MOST_BYTES // 10**6} MB. Choose a smaller file."}
    except ReticentError as error:
        wizard.errors = {"file": wizard.plain(error)}
    return go(".preview")


def _forget_public() -> None:
    if file := active().public:
        file.discard()
    active().public = None


def _promise(proposal: Proposal) -> list[str]:
    """Of the whole budget, since that is what a person is exposed to in the end."""
    return facade.promise_of(proposal.spending.total, proposal.spending.people)


review_page = Blueprint("review", __name__, url_prefix="/review")


@review_page.get("/", endpoint="show")
def show_review() -> ResponseReturnValue:
    wizard, draft, seen = current(), active(), outlook()
    if seen["proposal"] is None:
        wizard.errors = seen["mistakes"]
        return redirect(url_for("budget.show"))
    known, proposal, parts = seen["known"], seen["proposal"], seen["parts"]
    listed = records(wizard.workspace, known.key) if known else []
    retracted, recaps, earlier = [each.kept for each in listed if each.is_retracted], {}, {}
    if not seen["is_rows"]:
        recaps = {n: list(recap(x, draft.ready, proposal.limits[n])) for n, x in parts.items()}
        found = zip(parts, wizard.publisher(known).reports_with(proposal), strict=True)
        earlier = {name: kept for name, kept in found if kept not in retracted}
    return render_template(
        "review.html",
        recaps=recaps,
        earlier=earlier,
        is_retracted=seen["repeat"] in retracted,
        seen=seen,
        form=wizard.form({}),
        draft=draft,
        frozen=known and facade.why_frozen(known.ledger),
    )


@review_page.post("/")
def publish() -> ResponseReturnValue:
    """A second click finds the first one's report, and so charges nothing."""
    if refusal := _publish(request.form.get("seal", "")):
        return go(".show", refusal)
    return go("report.latest")


def _publish(seal: str) -> dict[str, str] | None:
    """Gives the reason, if it was not published."""
    wizard, draft, seen = current(), active(), outlook()
    proposal, known, job = seen["proposal"], seen["known"], wizard.job
    if job and job.is_running and job.seal == seal:
        draft.published = job.kept
        return None
    if proposal is None or proposal.seal != seal:
        return {"publish": "Something changed after you opened this page. Check it again."}
    if seen["is_rows"] and seen["repeat"] and not seen["is_relabelled"]:
        draft.published = seen["repeat"]
        return None
    if not seen["may_fit"]:
        return {"publish": f"This {seen['noun']} costs more than is left, so nothing was spent."}
    if "agreed" not in request.form:
        return {"agreed": "Tick the box to confirm."}
    owner = None if known else wizard.workspace.owner(draft.ready.contents.bare_digests)
    if owner:
        return {"publish": f"This file now has a budget, as “{owner.key}”. Confirm step 1 again."}
    try:
        wizard.require_idle()
        if seen["is_relabelled"]:
            kept = seen["repeat"]
            wizard.job = Job(
                kept, relabel(kept, seen["recipe"], draft.ready, wizard.scratch), seal=seal
            )
        elif seen["is_rows"]:
            kept, work = wizard.publisher(known).begin(proposal, seen["recipe"])
            wizard.job = Job(kept, work, seal=seal)
        else:
            kept = wizard.publisher(known).release(proposal)
    except ReticentError as error:
        return {"publish": wizard.plain(error)}
    _remember(kept)
    return None


def _remember(kept: Kept) -> None:
    """Its answers are kept beside it, so that it can be the start of another."""
    draft = active()
    draft.published, draft.table["same"] = kept, kept.address["key"]
    if not (kept.folder / ANSWERS).exists():
        # What was paid for must be shown even so, and its plan says most of this.
        with suppress(OSError):
            kept.write(ANSWERS, draft.answers.content)
