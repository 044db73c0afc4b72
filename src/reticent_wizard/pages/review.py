"""Step 4: the cost, what will be left, and the one button that spends anything."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent_wizard.pages.budget import outlook
from reticent_wizard.releasing import release
from reticent_wizard.state import active, current
from reticent_wizard.synthetic.jobs import Job
from reticent_wizard.synthetic.making import begin

page = Blueprint("review", __name__, url_prefix="/review")


@page.get("/")
def show() -> ResponseReturnValue:
    wizard, draft, seen = current(), active(), outlook()
    if seen["proposal"] is None:
        wizard.errors = seen["mistakes"]
        return redirect(url_for("budget.show"))
    known = seen["known"]
    return render_template(
        "review.html",
        seen=seen,
        form=wizard.form({}),
        draft=draft,
        frozen=known and known.ledger._account.state().frozen,
    )


@page.post("/")
def publish() -> ResponseReturnValue:
    """A second click finds the first one's report, and so charges nothing."""
    if refusal := _publish(request.form.get("seal", "")):
        current().errors = refusal
        return redirect(url_for(".show"), 303)
    return redirect(url_for("report.latest"), 303)


def _publish(seal: str) -> dict[str, str] | None:
    """Gives the reason, if it was not published."""
    wizard, draft, seen = current(), active(), outlook()
    proposal, known, job = seen["proposal"], seen["known"], wizard.job
    if job and job.is_running and job.seal == seal:
        draft.published = job.kept
        return None
    if proposal is None or proposal.seal != seal:
        return {"publish": "Something changed after you opened this page. Check it again."}
    if seen["is_rows"] and seen["repeat"]:
        draft.published = seen["repeat"]
        return None
    if not seen["may_fit"]:
        return {"publish": f"This {seen['noun']} costs more than is left, so nothing was spent."}
    if "agreed" not in request.form:
        return {"agreed": "Tick the box to confirm."}
    owner = None if known else wizard.shelf.owner(draft.ready.contents.bare_digests)
    if owner:
        return {"publish": f"This file now has a budget, as “{owner.key}”. Confirm step 1 again."}
    try:
        wizard.require_idle()
        place = draft.look, draft.ready, known, wizard.shelf, wizard.scratch
        if seen["is_rows"]:
            kept, work = begin(proposal, seen["recipe"], *place)
            wizard.job = Job(kept, seal=seal)
            wizard.job.start(work)
        else:
            kept = release(proposal, *place)
    except ReticentError as error:
        return {"publish": wizard.plain(error)}
    draft.published = kept
    return None
