"""Runs a job from this checkout, whether or not skytile is installed."""

import sys
from pathlib import Path


def launch(job_file: str) -> None:
    job = Path(job_file).resolve()
    sys.path.insert(0, str(job.parents[1] / "lib"))
    from skytile.commands import main

    main([job.stem, *sys.argv[1:]], recipe_file=str(job.with_suffix(".yaml")))
