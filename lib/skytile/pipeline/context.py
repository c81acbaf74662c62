"""What every step of one attempt at a snapshot is given."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from skytile.core.errors import SkytileError
from skytile.dataset.new_files import NewFiles
from skytile.dataset.snapshot import SharedFile, Snapshot, StepId
from skytile.engines import Engine
from skytile.pipeline.history import History
from skytile.pipeline.job import Job
from skytile.pipeline.write.user_steps import UserStep, require_steps, user_steps
from skytile.recipe import Recipe, recipe_from, settings_of
from skytile.storage import Store, open_store


@dataclass(frozen=True)
class Run:
    job: Job
    recipe: Recipe
    user_steps: tuple[UserStep, ...]
    source: Store
    history: History
    engine: Engine
    started: float  # by `time.monotonic`
    waiting: Sequence[str] = ()  # flights without their ready marker

    @property
    def dest(self) -> Store:
        return self.history.store

    @property
    def base(self) -> Snapshot | None:
        return self.history.snapshot

    @cached_property
    def files(self) -> NewFiles:
        history = self.history
        return NewFiles(self.dest, history.next_number, history.checksums, self.job.dry_run)

    @property
    def step_ids(self) -> tuple[StepId, ...]:
        return tuple(step.id for step in self.user_steps)

    @cached_property
    def changed_settings(self) -> tuple[str, ...]:
        """Against the newest snapshot."""
        if self.base is None:
            return ()
        before, now = (settings_of(each) for each in (recipe_from(self.base.recipe), self.recipe))
        changed = tuple(name for name, value in now.items() if value != before[name])
        return changed if self.base.steps == self.step_ids else (*changed, "steps")

    @property
    def known_label_files(self) -> Mapping[str, SharedFile]:
        return self.base.shared_files if self.base and not self.changed_settings else {}


def start(job: Job, history: History, engine: Engine, started: float | None = None) -> Run:
    base = history.snapshot
    if base and base.written_from:
        raise SkytileError(
            f"{history.store.url} was made by skytile.write from {base.written_from}, so it has no "
            "SOURCE to follow; tile into another DEST, or write it again"
        )
    require_steps(job.step, base.steps if base else ())
    recipe, steps = job.recipe(base.recipe if base else {}), user_steps(job.step or ())
    source = open_store(job.source, job.source_option)
    return Run(job, recipe, steps, source, history, engine, started or time.monotonic())
