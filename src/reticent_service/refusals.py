"""What an analyst is told of an error. Only those that rest on public facts are quoted."""

from typing import Any

from reticent import BudgetExceededError, LedgerError, PrivacyLoss, facade


class Refusal(Exception):
    """`cause` is for the log, and holds nothing from a row or from the request."""

    def __init__(
        self, status: int, words: str, details: dict[str, Any] | None = None, cause: str = ""
    ) -> None:
        super().__init__(status, words, details, cause)
        self.status, self.words, self.details, self.cause = status, words, details or {}, cause


def unknown_token() -> Refusal:
    return Refusal(
        401, "The token is missing, wrong, expired or revoked.\nAsk the curator for a new one."
    )


def unavailable(error: BaseException) -> Refusal:
    """A ledger's message may name a file or a server, and a reader's may quote a row."""
    cause = facade.masked(str(error)) if isinstance(error, LedgerError) else type(error).__name__
    return Refusal(
        503 if isinstance(error, facade.UnreachableLedgerError) else 409,
        "The dataset cannot be used just now.\nAsk again later, which never charges twice. If "
        "this lasts, tell the curator, whose log says why.",
        cause=cause,
    )


def refusal_for(error: BaseException) -> Refusal:
    words = str(error)
    match error:
        case BudgetExceededError(needed=needed, remaining=remaining):
            losses = {"needed": needed, "remaining": remaining}.items()
            exact = {n: facade.loss_to_json(x) for n, x in losses if isinstance(x, PrivacyLoss)}
            return Refusal(402, words, exact)
        case facade.InvalidInputError():
            return Refusal(400, words)
        case facade.SuspendedError():
            return Refusal(403, words)
        case facade.StoppedError():
            cause = words.partition("\n")[0]
            return Refusal(409, f"{cause}\nNothing was shown. Ask the curator what to do.")
        case facade.ReadingFailedError():
            return Refusal(424, words, cause="a query failed after its charge")
        case LedgerError() | facade.DataError():
            return unavailable(error)
    words = "The service cannot make sense of this query.\nWrite it more simply."
    return Refusal(400, words, cause=type(error).__name__)
