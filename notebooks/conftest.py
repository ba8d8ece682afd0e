"""Settings for `pytest --nbval`, which reruns the notebooks and compares their outputs."""

import os


def pytest_configure(config):
    os.environ["TQDM_DISABLE"] = "1"  # whether a bar appears depends on the machine's speed
    config.option.nbval_current_env = True  # whatever the user's own "python3" kernel points to
