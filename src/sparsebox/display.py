"""How results show themselves in a notebook."""


class Displayed:
    """A result that `reports.notebook` can draw.

    This is the one import that points upwards: a notebook asks the object itself for its HTML, and the drawing does
    not belong beside the data. It happens only when a notebook asks.
    """

    def _repr_html_(self) -> str:
        from sparsebox.reports.notebook import as_html

        return as_html(self)
