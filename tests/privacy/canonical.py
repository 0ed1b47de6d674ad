"""A site's canonical table as a frame, and the rows that products of two columns would still show."""

import numpy as np
import pandas as pd

from feltalgo.jobs.job import Job
from feltalgo.queries.choice import query_for
from feltalgo.site.fixed import fixed_view
from feltalgo.site.pack import open_dataset
from feltalgo.site.selection import Selection
from tests.support import job


def canonical(table, policy):
    """The rows and cells that fixed sums are of. The index is each row's position in `table`."""
    asked, nothing = Job.parse(job("PCA")), Selection([], {}, frozenset())
    view = fixed_view(open_dataset(table).table, policy, asked, nothing, query_for(asked, None))
    cells, positions = map(np.concatenate, zip(*view.rows(), strict=True))
    frame = pd.DataFrame(cells, positions, view.columns.names)
    for place, name in enumerate(frame):
        if view.columns.is_category[place]:
            frame[name] = [view.columns.label(place, code) for code in frame[name]]
    return frame


def alone_in_a_product(frame):
    """The rows that are the only one to fill both of two columns: levels, gap flags, or numbers other than 0."""
    numbers = frame.select_dtypes("number")
    labelled = [name for name in frame if name not in numbers or frame[name].nunique() <= 2]
    columns = [numbers.fillna(0) != 0, numbers.isna(), numbers.notna()]
    columns += [pd.get_dummies(frame[name], dummy_na=True) for name in labelled]
    filled = np.hstack(columns).astype(float)
    is_single = filled.T @ filled == 1
    return frame.index[(filled @ is_single * filled).any(axis=1)]
