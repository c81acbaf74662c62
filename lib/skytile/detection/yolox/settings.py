"""What a training run is asked to do. It imports nothing heavy, for the command line's sake."""

from dataclasses import dataclass

MODELS = ("nano", "tiny", "s", "m", "l")


@dataclass(frozen=True, slots=True)
class Schedule:
    epochs: int
    rate: float
    weight_decay: float
    patience: int  # validations without a better AP50; 0 never stops early


FINE_TUNING = Schedule(epochs=20, rate=5e-4, weight_decay=5e-4, patience=5)
# Its rate falls to nearly nothing only at the end, so stopping early would waste it.
FROM_SCRATCH = Schedule(epochs=100, rate=2e-3, weight_decay=0.05, patience=0)


@dataclass(frozen=True, slots=True)
class Settings:
    """None stands for the schedule's own value."""

    model: str = "s"
    weights: str = "coco"  # or "none", or a location
    epochs: int | None = None
    steps: int | None = None  # in place of epochs
    batch: int = 50  # over all workers
    rate: float | None = None
    validate_every: int = 200
    patience: int | None = None
    brightness: float = 0
    contrast: float = 0
    seed: int = 0

    @property
    def from_scratch(self) -> bool:
        return self.weights == "none"

    @property
    def schedule(self) -> Schedule:
        usual = FROM_SCRATCH if self.from_scratch else FINE_TUNING
        return Schedule(
            usual.epochs if self.epochs is None else self.epochs,
            usual.rate if self.rate is None else self.rate,
            usual.weight_decay,
            usual.patience if self.patience is None else self.patience,
        )


@dataclass(frozen=True, slots=True)
class Hardware:
    """How a run uses the machine. This may change from one sitting to the next."""

    device: str = "auto"
    workers: int | None = None  # of Ray Train; None trains in this process
    loaders: int | None = None  # processes for each worker
    gpu_decode: bool = False
