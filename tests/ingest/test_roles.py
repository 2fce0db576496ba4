import pytest

from emberfit.dataset.columns import Profile
from emberfit.dataset.splitting.roles import assign_roles
from emberfit.errors import DataError, SpecError
from emberfit.spec.load import parse_spec

X, Y = Profile("x", "number", 0), Profile("y", "number", 0)


def roles(*profiles, **features):
    spec = parse_spec(
        {"name": "t", "data": {"train": "t.csv", "target": "y"}, "features": features}
    )
    return assign_roles(spec, {profile.name: profile for profile in (*profiles, Y)}, 1000, {})


@pytest.mark.parametrize(
    ("profile", "reason"),
    [
        (Profile("customerID", "integer", 0, min=3, max=90_000, distinct=600), "an id"),
        (Profile("store_id", "integer", 0, min=3, max=90_000, distinct=400), None),
        (Profile("Unnamed: 0", "integer", 0, min=0, max=5000, distinct=1000), "a row number"),
        (Profile("order_id", "number", 0, min=1.0, max=7000.0), "an id"),
        (Profile("n", "integer", 0, 500.5, 1, 1000, distinct=1000), "a row number"),
        (Profile("n", "number", 0, 499.5, 0.0, 999.0), "a row number"),
        (Profile("year", "integer", 970, 2004.5, 1990, 2019, distinct=30), None),
        (Profile("ticket", "integer", 0, min=7, max=9000, distinct=1000), "a row number"),
        (Profile("order_no", "integer", 0, min=7, max=90_000, distinct=1000), None),
        (Profile("paid", "integer", 0, min=7, max=90_000, distinct=1000), None),
        (Profile("test", "integer", 0, min=0, max=9, distinct=10), None),
        (Profile("ticket", "text", 0, distinct=990, words=1), "an id"),
        (Profile("remarks", "text", 0, distinct=600, words=9), "free text"),
        (Profile("model", "text", 0, distinct=300, words=9), None),
        (Profile("is_test", "boolean", 0), None),
        (Profile("Fold", "integer", 0, min=0, max=4, distinct=5), None),
        (Profile("gone", "text", 1000, distinct=0), "empty"),
        (Profile("humid", "number", 0, min=0.0, max=100.0), None),
        (Profile("price", "integer", 0, min=100, max=900_000, distinct=1000), None),
        (Profile("test score", "integer", 0, min=0, max=10, distinct=11), None),
        (Profile("city", "text", 0, distinct=120, words=1.3), None),
    ],
)
def test_what_is_left_out(profile, reason):
    assert roles(X, profile).left_out.get(profile.name) == reason
    assert profile.name in roles(X, profile, keep=profile.name).inputs


def test_a_misspelt_drop_is_refused():
    with pytest.raises(
        SpecError, match=r"features\.drop: .* no column 'leek'\. Did you mean 'leak'"
    ):
        roles(X, Profile("leak", "number", 0), drop="leek")


def test_patterns_ignore_case_and_brackets_are_text():
    wide = Profile("Width [m]", "number", 0)
    assert list(roles(X, wide, drop="width [m]").inputs) == ["x"]
    assert list(roles(X, wide, use="w*").inputs) == ["Width [m]"]


def test_nothing_to_learn_from():
    with pytest.raises(DataError, match="'id' is an id"):
        roles(Profile("id", "integer", 0, min=1, max=10**6, distinct=1000))
