"""The datasets of the program, all in one ledger."""

from functools import cached_property

from released.program import tables

import reticent as dp

TOTAL = dp.loss_of(epsilon=1000, delta=1e-3)
ONE_ROW = dp.unit_of(contributions=1)
BY_ID = dp.unit_of(identifier="id")


class Office:
    """Opens each dataset when it is first wanted. Plans and bundles go in `folder`."""

    def __init__(self, ledger, folder):
        self.ledger, self.folder = ledger, folder

    def place(self, dataset):
        return {"ledger": self.ledger, "dataset": dataset, "user": "analyst"}

    def open(self, dataset, data, unit=ONE_ROW, total=TOTAL, **options):
        return dp.Context.compositor(data, unit, total, **self.place(dataset), **options)

    @cached_property
    def rows(self):
        return self.open("rows", tables.visits(0), dp.unit_of(contributions=4))

    @cached_property
    def people(self):
        return self.open("people", tables.visits(1), BY_ID)

    @cached_property
    def several(self):
        return self.open(
            "several", {"visits": tables.visits(2), "members": tables.members()}, BY_ID
        )

    @cached_property
    def typed(self):
        return self.open("typed", tables.typed())

    @cached_property
    def concentrated(self):
        return self.open("concentrated", tables.visits(3), BY_ID, dp.loss_of(rho=100, delta=1e-3))

    @cached_property
    def waves(self):
        return self.open("waves", tables.visits(4), partitions=dp.Partitions("wave", [1, 2], 1))

    @cached_property
    def session(self):
        return (
            dp.Session.Builder()
            .with_privacy_budget(dp.ApproxDPBudget(1000, 1e-3))
            .with_private_dataframe("rows", tables.visits(5), dp.AddMaxRows(4))
            .with_private_dataframe("visits", tables.visits(6), dp.AddRowsWithID("id", "people"))
            .with_private_dataframe(
                "members", tables.members().head(500), dp.AddRowsWithID("id", "people")
            )
            .with_id_space("people")
            .with_public_dataframe("wards", tables.WARDS)
            .with_ledger(**self.place("session"))
            .build()
        )
