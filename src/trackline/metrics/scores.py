"""`Scores`: the figures that come from the counts, as a mapping, as JSON and as a table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

_SHOWN = ("HOTA", "DetA", "AssA", "MOTA", "sMOTA", "MOTP", "IDF1", "FP", "FN", "IDSW", "Frag")


class Switch(NamedTuple):
    """An object that is matched to another id than the last time. Frames count from 1."""

    sequence: str
    frame: int
    true_id: int
    old_id: int
    new_id: int


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Mapping[str, float]):
    """Figures by TrackEval's names, in percent or as counts: ``scores["HOTA"]``, or ``scores.hota``.

    Printing it gives the table that ``trackline eval`` shows.
    """

    counts: dict[str, Any]
    """The sums behind the figures."""
    rules: str
    """Whose rules were applied: mot15, mot17, mot20, kitti, visdrone or mots."""
    similarity: str = "overlap"
    """What MOTP and LocA are a mean of: "overlap" (IoU), "mask overlap", or "nearness" for points. Higher is better."""
    switches: list[Switch] = field(default_factory=list)
    sequences: dict[str, "Scores"] = field(default_factory=dict)
    """Each sequence's own scores, if a folder was scored."""
    classes: dict[str, "Scores"] = field(default_factory=dict)
    """Each class's own scores, under the rules of KITTI and MOTS."""

    @classmethod
    def combine(cls, sequences: Mapping[str, "Scores"]) -> "Scores":
        """Pool the counts of several sequences. That is not the mean of their percentages."""
        names = dict.fromkeys(name for scores in sequences.values() for name in scores.classes)
        classes = {
            name: cls.combine({key: each.classes[name] for key, each in sequences.items() if name in each.classes})
            for name in names
        }
        return pooled(sequences.values(), sequences=dict(sequences), classes=classes)

    def __getitem__(self, name: str) -> float:
        return self._figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __getattr__(self, name: str) -> float:
        if not name.startswith("_") and "counts" in vars(self):
            for known, value in self._figures.items():
                if known.lower() == name.lower():
                    return value
        raise AttributeError(f"Scores has no figure named {name!r}")

    def __repr__(self) -> str:
        return self.table()

    def to_dict(self) -> dict[str, Any]:
        """What ``trackline eval --json`` prints."""
        switches = [switch._asdict() for switch in self.switches]
        return self._summary() | {"rules": self.rules, "similarity": self.similarity, "switches": switches}

    def table(self, *, combined: bool = True) -> str:
        """A row per sequence and class, then the combined figures unless they are not wanted."""
        rows: list[tuple[str, Scores]] = []
        for label, part in (self.classes or {"": self}).items():
            rows += [(f"{name} {label}".strip(), scores) for name, scores in part.sequences.items()]
            rows += [(label, part)] if label and combined else []
        rows += [("combined", self)] if combined else []
        names = [name for name in _SHOWN if name in self and (name != "sMOTA" or self.rules == "mots")]
        cells = [["", *names]]
        for label, scores in rows:
            cells.append([label, *(format(scores[n], "d" if isinstance(scores[n], int) else ".3f") for n in names)])
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
        meaning = "overlap (IoU)" if self.similarity == "overlap" else self.similarity
        return "\n".join([*lines, f"Scores in percent, by {self.rules.upper()} rules. MOTP is mean {meaning}."])

    def _summary(self) -> dict[str, Any]:
        parts = {"sequences": self.sequences, "classes": self.classes}
        return dict(self) | {
            kind: {name: scores._summary() for name, scores in part.items()} for kind, part in parts.items() if part
        }

    @cached_property
    def _figures(self) -> dict[str, float]:
        sums = self.counts
        true, found, matches = sums["GT_Dets"], sums["Dets"], sums["matches"]
        detection, association = _ratio(matches, true + found - matches), _ratio(sums["AssA"], matches)
        shares = {
            "HOTA": np.sqrt(detection * association),
            "DetA": detection,
            "AssA": association,
            "DetRe": _ratio(matches, true),
            "DetPr": _ratio(matches, found),
            "AssRe": _ratio(sums["AssRe"], matches),
            "AssPr": _ratio(sums["AssPr"], matches),
            "LocA": np.where(matches > 0, _ratio(sums["LocA"], matches), 1.0),
        }
        totals = {name: sums[name] for name in ("Dets", "GT_Dets", "IDs", "GT_IDs")}
        if "TP" in sums:
            hits, identified = sums["TP"], sums["IDTP"]
            shares |= {
                "MOTA": _ratio(hits - (found - hits) - sums["IDSW"], true) if true else 0.0,
                "sMOTA": _ratio(sums["similarity"] - (found - hits) - sums["IDSW"], true) if true else 0.0,
                "MOTP": _ratio(sums["similarity"], hits),
                "Recall": _ratio(hits, true),
                "Precision": _ratio(hits, found),
                "IDF1": _ratio(identified, (true + found) / 2),
                "IDR": _ratio(identified, true),
                "IDP": _ratio(identified, found),
            }
            totals |= {"TP": hits, "FP": found - hits, "FN": true - hits}
            totals |= {name: sums[name] for name in ("IDSW", "Frag", "MT", "ML", "IDTP")}
            totals |= {"PT": sums["GT_IDs"] - sums["MT"] - sums["ML"], "IDFP": found - identified}
            totals |= {"IDFN": true - identified}
        percent = {name: 100 * float(np.mean(share)) for name, share in shares.items()}
        return percent | {name: int(total) for name, total in totals.items()}


def pooled(parts: Iterable[Scores], **members: dict[str, Scores]) -> Scores:
    """Scores from the summed counts of `parts`, with the given `sequences` or `classes`."""
    parts = list(parts)
    return Scores(
        {name: sum(part.counts[name] for part in parts) for name in parts[0].counts},
        rules=", ".join(sorted({part.rules for part in parts})),
        similarity=", ".join(sorted({part.similarity for part in parts})),
        switches=[switch for part in parts for switch in part.switches],
        **members,
    )


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)
