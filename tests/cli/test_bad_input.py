"""Bad input exits with 2, names its cause, and changes nothing on disk."""

from pathlib import Path

import pytest

from evolve.search.config import make_config, read_toml
from tests.support import CONFIGS, cli, snapshot

FILES = {
    "broken.toml": "[problem\n",
    "typo.toml": "[ga]\npopulaton = 3\n",
    "flat.toml": "generations = 3\n",
    "table.toml": '[problem]\ndata = "t.csv"\ntargets = ["y"]\n',
    "t.csv": "x,y\n" + "".join(f"{i},{i * i}\n" for i in range(9)),
    "empty.toml": "# nothing yet\n",
    "deep.toml": "seed = " + "[" * 5000 + "]" * 5000,
    "dotted.toml": "a" + ".a" * 2000 + " = 1",
    "command.toml": '[problem]\nkind = "command"\ncommand = ["true"]\npatern = "x"\n',
    "tiny.csv": "x,y\n1,2\n3,4\n",
    "other/notes.txt": "mine",
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run nowhere.toml", "Cannot read the config nowhere.toml: No such file"),
        ("run broken.toml", "not a valid TOML config"),
        ("run t.csv", "not a valid TOML config"),
        ("run empty.toml", "empty.toml has no settings"),
        ("run deep.toml", "nested too deeply"),
        ("run dotted.toml", "nested"),
        ("run command.toml", "problem.patern: no such key. Did you mean pattern?"),
        ("run typo.toml", "ga.populaton: no such key. Did you mean population?"),
        ("run flat.toml", "Did you mean stop.generations?"),
        ("run --set ga.population=0", "ga.population: should be greater than or equal to 1, not 0"),
        ("run --set stop.generations=many", "stop.generations: should be a valid integer"),
        ("run --set stop.value=nan", "stop.value: should be a finite number"),
        ("run --set stop.generation=none", "Did you mean generations?"),
        ("run --set stop=3", "should be a section"),
        ("run --set problem.kind=other", "'wavelet'"),
        ("run --set population", "KEY=VALUE"),
        ("run --set genes.modes=1", "genes.modes: no such gene"),
        ("run --set genes.units=big", "give a whole number"),
        ("run --set genes.units={low=1,high=2}", "needs a type"),
        (
            'run --set genes.units={type="int",low=3,high=2}',
            "genes.units: low (3) is above high (2)",
        ),
        ('run --set genes.units={type="int",low=3}', "genes.units.high: must be given"),
        ("run --seed -1", "seed: should be greater than or equal to 0"),
        ("run --workers 0", "at least 1"),
        ("run --executor inline --workers 3", "inline executor takes no"),
        ("run --executor threads", "threads"),
        ("run table.toml --set problem.data=gone.csv", "gone.csv: No such file"),
        ("run table.toml --set problem.targets=z", "no column 'z'"),
        ("run table.toml --set problem.inputs=y", "named twice"),
        ("run table.toml --set problem.data=tiny.csv", "5 are needed"),
        ("run table.toml --set problem.signal=piecewise", "one of `signal` and `data`"),
        ("run --set problem.data=t.csv", "name the columns to predict"),
        ("run --out other", "holds other files (notes.txt)"),
        ("run --out t.csv", "Not a directory"),
        ("resume other", "not a run"),
        ("status nowhere", "is no directory"),
        ("history other", "not a run"),
        ("predict t.csv t.csv", "not an evolve model"),
        ("predict other t.csv", "not a run"),
    ],
)
def test_bad_input(command, message):
    Path("other").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    before = snapshot(".")
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert snapshot(".") == before


def test_a_config_in_another_letter_case_or_from_another_system_is_the_same_search():
    clean = (
        CONFIGS / "function.toml"
    ).read_text() + '[genes.kind]\ntype = "choice"\noptions = ["A"]'
    typed = clean.replace('"function"', '"Function"').replace('"float"', '"FLOAT "')
    Path("clean.toml").write_text(clean)
    Path("typed.toml").write_bytes(typed.replace("\n", "\r").encode("utf-16"))
    one, other = (make_config(read_toml(Path(f)), {}, Path()) for f in ("clean.toml", "typed.toml"))
    assert one == other and other.genes["kind"].options == ("A",)
