import numpy as np
import pytest

from conjucheck.readers.matching import read_draws

RNG = np.random.default_rng(0)
MU, Z = RNG.normal(size=(2, 30)), RNG.normal(size=(2, 30, 2, 3)) * 1e-17
SHAPES = {"mu": (), "z": (2, 3)}


def write(folder, index="CODAindex.txt", chain="CODAchain{}.txt", gap="  ", entry="z[{},{}]", ending="\n"):
    """As JAGS does it: the first index moves fastest, and each entry has a block of rows."""
    columns = {entry.format(i + 1, j + 1): Z[..., i, j] for j in range(3) for i in range(2)}
    columns |= {"deviance": MU**2, "mu": MU}
    rows = [gap.join([name, str(30 * place + 1), str(30 * place + 30)]) for place, name in enumerate(columns)]
    texts = {index: rows}
    for number in (1, 2):
        blocks = [values[number - 1].tolist() for values in columns.values()]
        texts[chain.format(number)] = [
            f"{1001 + 2 * step}{gap}{value!r}" for block in blocks for step, value in enumerate(block)
        ]
    folder.mkdir(exist_ok=True)
    for name, lines in texts.items():
        (folder / name).write_bytes("".join(line + ending for line in lines).encode())
    return [folder / name for name in texts]


def read(paths):
    return read_draws(paths, SHAPES, {}, {})


@pytest.mark.parametrize("given", [[0, 1, 2], [1, 2, 0], [1, 2], [0]], ids=str)
@pytest.mark.parametrize(
    "style",
    [
        {},
        dict(index="codaIndex.txt", chain="coda{}.txt", gap="\t", ending="\r\n"),
        dict(index="fit.ind", chain="fit_{}.out", gap=" ", entry='"z[{}, {}]"'),
    ],
    ids=["JAGS", "WinBUGS", "NIMBLE's names, written by R"],
)
def test_the_index_and_the_chains_in_any_order_or_one_beside_the_other(tmp_path, style, given):
    paths = write(tmp_path, **style)
    saved = read([paths[place] for place in given])
    np.testing.assert_array_equal(saved.variables["mu"], MU)
    np.testing.assert_array_equal(saved.variables["z"], Z)
    assert saved.notes == ()


def test_each_run_takes_its_own_index(tmp_path):
    first, second = write(tmp_path / "sim.1"), write(tmp_path / "sim.2")
    second[0].write_text(second[0].read_text().replace("mu", "x").replace("deviance", "mu"))
    found = read([first[0], second[0], first[1], second[1]]).variables["mu"]
    np.testing.assert_array_equal(found, [MU[0], MU[0] ** 2])


def test_a_monitor_that_was_set_late_is_matched_by_iteration(tmp_path):
    (tmp_path / "index.txt").write_text("a 1 8\nb 9 13\npD 14 14\n")
    steps = [*range(1, 9), *range(4, 9), 8]
    (tmp_path / "chain1.txt").write_text("".join(f"{step} {step}.0E-1\n" for step in steps))
    saved = read_draws([tmp_path / "chain1.txt"], {"a": (), "b": ()}, {}, {})
    assert saved.variables["a"].tolist() == saved.variables["b"].tolist() == [[0.4, 0.5, 0.6, 0.7, 0.8]]
    assert "the 5 iterations" in saved.notes[0]


def test_the_deviance_is_no_second_variable(tmp_path):
    index, *chains = write(tmp_path)
    index.write_text("deviance 181 210\ntheta 211 240\n")
    np.testing.assert_array_equal(read_draws(chains, {"p": ()}, {}, {}).variables["p"], MU)


def test_a_last_row_that_is_cut_off(tmp_path):
    paths = write(tmp_path)
    paths[2].write_text(paths[2].read_text()[:-12])
    saved = read(paths)
    np.testing.assert_array_equal(saved.variables["mu"], MU[:, :29])
    assert "cut off" in saved.notes[0]


@pytest.mark.parametrize(
    ("place", "change", "message"),
    [
        (0, lambda text: text.replace("211  240", "211  270"), "has 240 rows, and .* speaks of 270"),
        (0, lambda text: text.replace("211  240", "201  230"), "iterations of mu do not rise"),
        (0, lambda text: text + "mu 1 30\n", "row 9 must hold a new name"),
        (0, lambda text: text.replace("z[2,3]", "w"), "z has 5 columns, too few"),
        (1, lambda text: text.replace("1009  ", "1009  x", 1), "row 5 must hold .* it is '1009  x"),
        (1, lambda text: text.replace("1009  ", "1009 1 ", 1), "row 5 must hold an iteration and a value"),
    ],
)
def test_files_that_do_not_go_together(tmp_path, place, change, message):
    paths = write(tmp_path)
    paths[place].write_text(change(paths[place].read_text()))
    with pytest.raises(ValueError, match=message):
        read(paths)


def test_half_of_a_pair(tmp_path):
    index, *chains = write(tmp_path, index="other.txt")
    with pytest.raises(ValueError, match="give its index file too"):
        read(chains)
    with pytest.raises(ValueError, match="give its chain files too"):
        read([index])


def test_an_index_is_not_guessed_among_several(tmp_path):
    index, *chains = write(tmp_path, index="first.txt")
    (tmp_path / "second.txt").write_text(index.read_text().replace("mu", "x").replace("deviance", "mu"))
    with pytest.raises(ValueError, match="give only one"):
        read([index, tmp_path / "second.txt", *chains])
