"""Rows for the tests of live error."""

import numpy as np
import pandas as pd


def shop_days(days, shift=None, seed=0):
    """25 shops a day. From day `shift` on, `y` is higher by three times its noise."""
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(days), 25)
    x, noise = rng.normal(size=(2, len(day)))
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2026-01-05") + pd.to_timedelta(day, "D"),
            "shop": [f"Shop {number}" for number in range(25)] * days,
            "x": x,
            "y": 3 * x + noise + 3 * (day >= (shift or days)),
        }
    )
