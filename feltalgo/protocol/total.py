"""The aggregator's arithmetic: check each update against the others, and add them one at a time."""

from typing import BinaryIO

from feltalgo.documents import TEXT, one_of
from feltalgo.errors import ProtocolError
from feltalgo.protocol import global_model
from feltalgo.protocol.opening import Opened, read_parts, read_terms
from feltalgo.protocol.ring import MAX_SITES
from feltalgo.protocol.update import Part, Terms

_DIFFERENCES = {
    "job": "come from different jobs or rounds. Aggregate the updates of one job",
    "gaps": "come from different releases, of which only one leaves out rows with gaps. Train all with one image",
    "header": "differ: only one table has a header, or neither has and their widths differ. Give both a header",
    "target": 'have different target columns. Give "target_column" by name',
    "columns": 'have different columns. List the shared ones under "features" in the job',
    "classes": 'have different classes. List them all under "classes" in the job',
    "categories": 'have different categories or kinds of column. List them all under "categories" in the job',
}


class Admission:
    """Decides whether updates may be summed together, on their sites' own terms."""

    def __init__(self, min_sites: int = 2) -> None:
        self._min_sites = min_sites
        self._first: tuple[str, Terms] | None = None
        self._signers: dict[str, str] = {}
        self.tables: dict[str, str] = {}
        """The name of each table's update, by the table's tag."""

    def admit(self, update: Opened) -> None:
        name, terms = update.name, read_terms(update.header)
        first_name, first = self._first = self._first or (name, terms)
        if terms.agree != first.agree:
            causes = [
                cause for key, cause in _DIFFERENCES.items() if terms.agree.get(key) != first.agree.get(key)
            ]
            raise ProtocolError(f"{first_name} and {name} {(causes or [_DIFFERENCES['job']])[0]}.")
        if terms.table in self.tables:
            raise ProtocolError(
                f"{self.tables[terms.table]} and {name} are the same update, or come from the same table. "
                "Give each table's update once."
            )
        if terms.roster != first.roster:
            raise ProtocolError(
                f"{first_name} and {name} have different rosters. Sum the sites of one federation."
            )
        if terms.roster:
            if update.signer is None or update.signer not in terms.roster:
                raise ProtocolError(f"{name} is not signed by a site on the roster. Leave it out.")
            if update.signer in self._signers:
                raise ProtocolError(
                    f"{self._signers[update.signer]} and {name} come from one site. Give one."
                )
            self._signers[update.signer] = name
        self.tables[terms.table] = name
        self._min_sites = max(self._min_sites, terms.min_sites)
        if len(self.tables) > MAX_SITES:
            raise ProtocolError(f"There are more than {MAX_SITES:,} updates. Sum fewer.")

    def close(self) -> None:
        roster = self._first[1].roster if self._first else ()
        if len(self._signers) < len(roster):
            raise ProtocolError(
                f"Only {len(self._signers)} of the roster's {len(roster)} sites are here, and a closed federation "
                "is summed whole. Add the others' updates."
            )
        if len(self.tables) < self._min_sites:
            raise ProtocolError(
                f"Too few updates: {len(self.tables)}, where at least {self._min_sites} are needed to hide each "
                "site in the sum. Add other sites' updates."
            )


class Total:
    """A running sum. It is as noisy as its updates: the aggregator learns neither them nor it."""

    def __init__(self, min_sites: int = 2) -> None:
        self.admission = Admission(min_sites)
        self._parts: dict[str, Part] = {}
        self._envelopes: list[str] = []
        self._version = 1

    def add(self, update: Opened) -> None:
        update.header.get("scheme", one_of("sum"))
        self.admission.admit(update)
        kept = {}
        for part in read_parts(update.header, update.size, update.read):
            total = self._parts.pop(part.label, None)
            if not self._envelopes:
                kept[part.label] = part
            elif total and total.vector.shape == part.vector.shape:
                total.vector.add(part.vector.words)
                total.legend = min(total.legend, part.legend)
                total.names += part.names
                kept[part.label] = total
            elif total or not part.optional:
                raise _other_layout(update)
        update.finish()
        if not all(part.optional for part in self._parts.values()):
            raise _other_layout(update)
        self._parts = kept
        self._version = max(self._version, update.version)
        self._envelopes.append(update.header.get("envelope", TEXT))

    def write(self, file: BinaryIO) -> None:
        self.admission.close()
        global_model.write(file, list(self._parts.values()), self._envelopes, self._version)


def _other_layout(update: Opened) -> ProtocolError:
    return ProtocolError(
        f"{update.name} is laid out unlike the other updates. Train all sites with one image."
    )
