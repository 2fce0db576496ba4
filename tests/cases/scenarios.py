"""Simulated businesses, each with a known right answer."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-01-05")


def barcodes(seed):
    """A code of 13 digits decides the target, whose noise is 10."""
    random = np.random.default_rng(seed)
    code, x = random.integers(5, size=2000), random.normal(size=2000)
    y = 100 * random.permutation(5)[code] + 20 * x + random.normal(0, 10, 2000)
    return pd.DataFrame({"product": 4006381333930 + code, "x": x, "y": y})


def demand(seed, weeks=57, season=0.2, shift=52):
    """Weekly counts for 1,500 products in 60 stores. They rise by 40% from week `shift`."""
    random, week = np.random.default_rng(seed), np.repeat(np.arange(weeks), 600)
    pair = np.concatenate([random.choice(90_000, 600, replace=False) for _ in range(weeks)])
    product, store, promo = pair % 1500, pair // 1500, random.random(len(week)) < 0.15
    level = random.normal(1.5, 0.9, 1500)[product] + random.normal(0, 0.35, 60)[store] + 0.6 * promo
    mean = np.exp(level + season * np.sin(2 * np.pi * week / 52))
    mean *= np.where(week >= shift, 1.4, 1)
    price = random.lognormal(1.5, 0.5, 1500)[product] * np.where(promo, 0.8, 1)
    columns = {
        "week": START + pd.to_timedelta(7 * week, "D"),
        "store_id": store + 100,
        "product_id": product + 10_000,
        "promo": promo.astype(int),
        "price": (price * random.uniform(0.9, 1.1, len(week))).round(2),
        "units": random.poisson(mean * random.gamma(10, 0.1, len(week))),
    }
    return pd.DataFrame(columns, index=week)


def panel(seed):
    """104 weeks of 80 stores, whose sales grow and share good and bad weeks."""
    random = np.random.default_rng(seed)
    store, week = np.repeat(np.arange(80), 104), np.tile(np.arange(104), 80)
    area, promo = random.uniform(500, 1500, 80).round()[store], random.random(len(week)) < 0.2
    growth = 2.5 * week + random.normal(0, 5, 104)[week]
    sales = 150 + 0.05 * area + random.normal(0, 2, 80)[store] + growth + 15 * promo
    columns = {
        "store": [f"S{number}" for number in store],
        "week": START + pd.to_timedelta(7 * week, "D"),
        "area": area,
        "promo": promo.astype(int),
        "sales": (sales + random.normal(0, 4, len(week))).round(),
    }
    return pd.DataFrame(columns, index=week)


def patients(seed):
    """300 patients, who each visit weekly for a month or so."""
    random, patient = np.random.default_rng(seed), np.repeat(np.arange(300), 5)
    day = random.integers(700, size=300)[patient] + 7 * np.tile(np.arange(5), 300)
    dose = random.uniform(1, 9, len(patient)).round(2)
    columns = {"patient": patient, "day": START + pd.to_timedelta(day, "D"), "dose": dose}
    return pd.DataFrame(columns).assign(y=2 * dose + random.normal(size=300)[patient])
