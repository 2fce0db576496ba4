import pytest
from tests.regression import PIPELINES

from emberfit.errors import SpecError
from emberfit.spec.load import load_spec, parse_overrides, parse_spec

DATA = "data: {train: rows.csv, target: y}\n"
BOMB = "a: &a [x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture
def load(tmp_path):
    def written(text, *assignments):
        (tmp_path / "demo.yaml").write_text(text)
        return load_spec(tmp_path / "demo.yaml", parse_overrides(assignments))

    return written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "featurs: {}", "unknown key 'featurs'. Did you mean 'features'"),
        (DATA + "split: {fold: 3}", "split: unknown key 'fold'. Did you mean 'folds'"),
        (DATA + "train: {families: [rigde]}", "unknown family 'rigde'. Did you mean 'ridge'"),
        (DATA + "train: {families: {tree: {max_depth: 3}}}", "families.tree: .* mean 'maxDepth'"),
        (DATA + "train: {families: {ridge: {regParam: [1, -1]}}}", r"ridge\.regParam\.1: .*not -1"),
        (DATA + "train: {only: tree}", "'tree' is not among the families"),
        (DATA + f"train: {{families: {{glr: {{regParam: {[*range(1001)]}}}}}}}", "1,001 settings"),
        (DATA + "features: {rolling: 5}", "rolling needs data.unit and data.time"),
        (DATA + "split: {test: 0.5, validation: 0.5}", "no rows for training"),
        (DATA + "kind: densty", "Did you mean 'density'"),
        (DATA + "name: ../up", "name: String should match"),
        (DATA + "seed: 1\nseed: 2", "line 3: 'seed' is set twice"),
        (DATA + "seed: [1", "line 2"),
        (DATA + "description: 2024-13-45", "month must be"),
        ("data: {train: rows.csv}", "needs data.target"),
        ("", "a spec is a mapping"),
        ("[" * 500, "nested deeper than the limit"),
        (BOMB, "more than the limit"),
        ("a: &a [*a]", "more than the limit"),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(SpecError, match=rf"(?s)demo\.yaml: .*{message}"):
        load(text)


def test_paths_follow_the_spec_but_typed_ones_the_current_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    spec = load(DATA, "data.test=*.csv", "split.folds=3")
    assert (spec.name, spec.split.folds) == ("demo", 3)
    assert spec.data.train == str(tmp_path / "rows.csv")
    assert spec.data.test == str(tmp_path.parent / "*.csv")


def test_setting_one_grid_keeps_the_listed_families(load):
    spec = load(DATA + "train: {families: [mean, tree]}", "train.families.tree.maxDepth=3")
    assert spec.train.chosen() == ["mean", "tree"]
    assert spec.train.families["tree"]["maxDepth"] == [3]


@pytest.mark.parametrize("path", sorted(PIPELINES.glob("*.yaml")), ids=lambda path: path.name)
def test_a_spec_survives_its_manifest(path):
    spec = load_spec(path)
    assert parse_spec(spec.model_dump(mode="json")) == spec
