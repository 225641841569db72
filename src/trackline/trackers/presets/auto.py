"""The default tracker."""

from dataclasses import dataclass

from trackline.trackers.presets.byte import BotSort
from trackline.trackers.settings import Score, Share


@dataclass(frozen=True, kw_only=True)
class Auto(BotSort):
    """Hand-set passes by overlap."""

    start_score: Score = 0.6
    high_score: Score = 0.5
    match_cost: Share = 0.9
    tentative_cost: Share = 0.9

    name = "auto"
