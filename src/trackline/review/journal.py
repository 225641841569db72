"""The journal: every step of a review, saved as it is taken. The inputs are never changed, so undo is exact."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from trackline.errors import InputError
from trackline.io.guard import guarded_by, set_aside
from trackline.io.output import atomic
from trackline.privacy.settings import Style

FORMAT = 1


class ConflictError(InputError):
    """The step was chosen on a page that did not show the latest state."""


class Settings(BaseModel):
    """The settings that the page can change, and the shapes that it made them from."""

    do: Literal["settings"] = "settings"
    table: dict[str, Any]
    drawing: list[dict[str, Any]] | None = None


class Result(BaseModel):
    """The tracks or masks of a run, which replace the earlier ones and their corrections."""

    do: Literal["tracks", "masks"]
    file: str = Field(pattern=r"^[\w-]+\.(csv|parquet)$")


class Edit(BaseModel):
    """A correction of tracks, as for `trackline edit`. With no text, it only marks a doubt as checked."""

    do: Literal["edit"] = "edit"
    text: str = ""
    doubt: int | None = None


class Choice(BaseModel):
    """What becomes of some tracks of masks."""

    do: Literal["hide", "keep", "drop"]
    ids: list[int]


class Trim(BaseModel):
    """Removes a track's masks from a stretch of frames."""

    do: Literal["trim"] = "trim"
    id: int
    first: int
    last: int


class Cover(BaseModel):
    """A fixed rectangle over a stretch of frames."""

    do: Literal["cover"] = "cover"
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    first: int = Field(ge=1)
    last: int


class Followed(BaseModel):
    """The masks of a rectangle that was followed."""

    do: Literal["followed"] = "followed"
    file: str = Field(pattern=r"^[\w-]+\.csv$")


class Painting(BaseModel):
    """How the masks are exported."""

    do: Literal["painting"] = "painting"
    style: Style = "solid"
    sound: bool = True


class Move(BaseModel):
    """Undo or redo. It is no step itself."""

    do: Literal["undo", "redo"]


Step = Settings | Result | Edit | Choice | Trim | Cover | Followed | Painting
Action = Settings | Edit | Choice | Trim | Cover | Painting | Move
"""What the page may ask for."""


class Journal(BaseModel):
    """The steps, of which the first `done` are in force and the rest can be redone."""

    format: int = FORMAT
    revision: int = 0
    steps: list[Annotated[Step, Field(discriminator="do")]] = []
    done: int = 0
    exports: dict[str, dict[str, Any]] = {}
    """For tracks and for masks: the `files` last exported, and the `digest` of the steps in them."""

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """The journal at `path`, or a new one. A damaged file is set aside."""
        try:
            table = json.loads(path.read_bytes())
            if table["format"] > FORMAT:
                raise InputError(f"{path} is from a newer trackline: upgrade to go on with this review")
            return cls.model_validate(table)
        except FileNotFoundError:
            return cls()
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError):
            set_aside(path, "is damaged and its corrections cannot be applied")
            return cls()

    def write(self, path: Path) -> None:
        """Save it, whole or not at all."""
        with guarded_by(None), atomic(path) as temporary:
            temporary.write_text(self.model_dump_json(), "utf-8")

    def after(self, step: Step | Move) -> "Journal":
        """The journal with one more step, or one undone or redone. The first step, the settings as found, stays."""
        if isinstance(step, Move):
            steps, done = self.steps, min(max(self.done + (1 if step.do == "redo" else -1), 1), len(self.steps))
        else:
            steps, done = [*self.steps[: self.done], step], self.done + 1
        return self.model_copy(update={"steps": steps, "done": done, "revision": self.revision + 1})

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return next(step for step in reversed(self.steps[: self.done]) if isinstance(step, Settings))

    @property
    def painting(self) -> Painting:
        """The export choices in force. They outlast a new search."""
        return next((step for step in reversed(self.steps[: self.done]) if isinstance(step, Painting)), Painting())

    def history(self, kind: str) -> tuple[str | None, list[Any]]:
        """For "tracks" or "masks": the file of the last run (None if there was none), and the corrections since."""
        file, corrections = None, list[Step]()
        for step in self.steps[: self.done]:
            if isinstance(step, Result) and step.do == kind:
                file, corrections = step.file, []
            elif isinstance(step, Edit if kind == "tracks" else Choice | Trim | Cover | Followed):
                corrections.append(step)
        return file, corrections

    def latest_kind(self) -> str | None:
        """Which was worked on last, "tracks" or "masks", if either."""
        for step in reversed(self.steps[: self.done]):
            if not isinstance(step, Settings):
                return "tracks" if step.do in ("tracks", "edit") else "masks"
        return None

    def digest(self, kind: str) -> str:
        """Changes whenever an export of "tracks" or of "masks" would."""
        file, steps = self.history(kind)
        steps = [step for step in steps if getattr(step, "text", True)]
        choices = self.settings.table if kind == "tracks" else self.painting
        return hashlib.sha256(repr([file, steps, choices]).encode()).hexdigest()


def describe(step: Step) -> dict[str, Any]:
    """What the page says of a step that is undone or redone: a `name`, or else an edit's `text`; and its `doubt`."""
    if isinstance(step, Edit):
        return step.model_dump() | {"name": "" if step.text else "the answer “No mistake”"}
    names = {"settings": "the change to the set-up", "tracks": "the tracking run", "masks": "the search for masks"}
    names |= {"followed": "the drawn mask", "cover": "the drawn mask", "trim": "the trim"}
    return {"name": (names | {"painting": "the choice of paint or sound"}).get(step.do, "the choice of what to hide")}
