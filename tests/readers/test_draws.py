import arviz
import numpy as np
import pytest
import xarray

from conjucheck.readers.draw_files import read_saved
from conjucheck.readers.draws import as_arrays, divergences
from conjucheck.readers.matching import read_draws

W = np.arange(30.0).reshape(2, 5, 3)


def arviz_data(**groups):
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def stan(path, rows, header="lp__,theta", **settings):
    comments = "".join(f"#  {name} = {value} (Default)\n" for name, value in settings.items())
    path.write_text(f"# stan_version_major = 2\n{comments}{header}\n" + "".join(f"{row}\n" for row in rows))
    return path


def first_draw(path, shape):
    return read_draws([path], {"z": shape}, {}, {}).variables["z"][0, 0].tolist()


def test_arviz_data_in_memory_and_on_disk(tmp_path):
    data = arviz_data(posterior={"w": W}, sample_stats={"diverging": W[..., 0] < 5})
    np.testing.assert_array_equal(as_arrays(data)["w"], W)
    np.testing.assert_array_equal(as_arrays(data.posterior)["w"], W)
    assert divergences(data) == 2
    data.to_netcdf(str(tmp_path / "fit.nc"))
    saved = read_saved(tmp_path / "fit.nc")
    np.testing.assert_array_equal(saved.variables["w"], W)
    assert saved.divergences == 2


def test_dimensions_and_labels_are_found_by_name_and_warm_up_is_left_out(tmp_path):
    posterior = xarray.Dataset({"w": (("k", "draw", "chain"), W.T)}, coords={"k": ["c", "a", "b"]})
    tree = xarray.DataTree.from_dict({"posterior": posterior, "warmup_posterior": -posterior})
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    saved = read_draws([tmp_path / "fit.nc"], {"w": (3,)}, {"w": ["a", "b", "c"]}, {})
    np.testing.assert_array_equal(saved.variables["w"], W[..., [1, 2, 0]])


def test_stacked_draws_are_unstacked():
    stacked = arviz.extract(arviz_data(posterior={"w": W}), keep_dataset=True)
    np.testing.assert_array_equal(as_arrays(stacked)["w"], W)


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (W, "of type ndarray"),
        ({}, "no variables"),
        ({"w": [[1, 2], [3]]}, "regular array"),
        ({"w": W + 1j}, "real numbers"),
        ({"w": xarray.DataArray(W)}, "no dimension named draw"),
        (arviz_data(prior={"w": W}), "no posterior group"),
    ],
)
def test_what_is_not_draws_is_refused(draws, message):
    with pytest.raises(ValueError, match=message):
        as_arrays(draws)


def test_stan_arrays_keep_their_order(tmp_path):
    path = stan(tmp_path / "z.csv", ["1,3,2,4"] * 4, "z.1.1,z.2.1,z.1.2,z.2.2")
    assert first_draw(path, (2, 2)) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        (dict(save_warmup="true", num_warmup=7, thin=3), 3),
        (dict(save_warmup=1, num_warmup=4), 4),
        (dict(save_warmup=0, num_warmup=4), 0),
        (dict(save_warmup=1, num_warmup=4, algorithm="fixed_param"), 0),
        (dict(method="variational"), 1),
    ],
)
def test_stan_warm_up_without_a_marker(tmp_path, settings, first):
    path = stan(tmp_path / "fit.csv", [f"0,{step}" for step in range(9)], **settings)
    assert read_saved(path).variables["theta"].tolist() == [list(range(first, 9))]


def test_a_stan_run_that_was_cut_short(tmp_path):
    with pytest.raises(ValueError, match="row 4 has 1 cell and the header 2"):
        read_saved(stan(tmp_path / "fit.csv", ["-7,0.2", "-7"]))


@pytest.mark.parametrize(
    "names",
    [("w[0]", "w[1]", "w[2]"), ("w[1]", "w[2]", "w[3]"), ("w.1", "w.2", "w.3"), ("w[a]", "w[b]", "w[c]")],
)
def test_plain_csv_in_any_order_of_rows_and_columns(tmp_path, names):
    rows = [
        f"{draw},{chain},{','.join(map(str, W[chain, draw, ::-1]))}" for draw in range(5) for chain in (1, 0)
    ]
    (tmp_path / "w.csv").write_text("\n".join([f".iteration,.chain,{','.join(names[::-1])}", *rows[::-1]]))
    saved = read_draws([tmp_path / "w.csv"], {"w": (3,)}, {"w": ["a", "b", "c"]}, {})
    np.testing.assert_array_equal(saved.variables["w"], W)


def test_files_are_chains_cut_to_one_length(tmp_path):
    np.savez(tmp_path / "one.npz", beta=W[0], seed=1)
    np.savez(tmp_path / "two.npz", beta=W[1:, :4])
    saved = read_draws([tmp_path / "one.npz", tmp_path / "two.npz"], {"w": (3,)}, {}, {"beta": "w"})
    np.testing.assert_array_equal(saved.variables["w"], W[:, :4])
    assert saved.notes == ("cut chains of up to 5 draws to the 4 of the shortest",)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (dict(mu=np.array([{}], dtype=object)), "pickled objects"),
        (dict(mu=np.ones((100, 4)), lam=np.ones((100, 4))), "swap the first two axes"),
        (dict(mu=W, lam=W), r"has shape \(3,\), but the problem's has shape \(\)"),
        (dict(mu=W[..., 0], sigma=W[..., 1]), "no draws of lam; it holds mu, sigma"),
        (dict(mu=W[..., 0], lam=W[:1, :, 0]), "differ in their chains"),
        (dict(mu=np.ones(2), lam=np.ones(2)), "too few to be draws"),
    ],
)
def test_archives_that_do_not_fit(tmp_path, arrays, message):
    np.savez(tmp_path / "fit.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_draws([tmp_path / "fit.npz"], {"lam": (), "mu": ()}, {}, {})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("fit.nc", "text", "not a netCDF-4 file"),
        ("fit.npz", "text", "not an .npz archive"),
        ("data.json", "{}", "not a file of draws"),
        ("data.csv", "wing\n1.6\n1.7\n1.8\n1.9\n", "no draws of mu; it holds wing"),
        ("fit.csv", "draw,mu\n1,0.2\n2,0.3\n1,0.4\n2,0.5\n", "row 4, column 'draw' repeats"),
        ("fit.csv", "draw,mu\n1,0.2\n,0.3\n", "row 3, column 'draw' is missing, and must be a draw number"),
        ("fit.csv", "mu.1,mu.99999999999\n1,2\n", "too few for its indices"),
    ],
)
def test_files_that_are_not_draws(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_draws([tmp_path / name], {"mu": ()}, {}, {})


@pytest.mark.parametrize(
    "others", ['"r_g[1,Intercept]"', "r_g[1,Intercept]", "y_rep[2]", "y_rep.2", "b,b[1]", "lprior"]
)
@pytest.mark.parametrize("name", ["mu", "theta"])
def test_unrelated_columns_are_ignored(tmp_path, name, others):
    width = 2 if others.startswith("b") else 1
    rows = "".join(f"{'7,' * width}{draw},0.{draw}\n" for draw in range(1, 6))
    (tmp_path / "fit.csv").write_text(f"{others},draw,{name}\n{rows}")
    saved = read_draws([tmp_path / "fit.csv"], {"mu": ()}, {}, {})
    assert {name: values.tolist() for name, values in saved.variables.items()} == {
        "mu": [[0.1, 0.2, 0.3, 0.4, 0.5]]
    }


@pytest.mark.parametrize("header", ["z[1,1],z[2,1],z[1,2],z[2,2]", "z.1.1.,z.2.1.,z.1..2.,z.2..2."])
def test_names_without_quotes_and_names_that_r_changed(tmp_path, header):
    (tmp_path / "z.csv").write_text(f"{header}\n" + "1,3,2,4\n" * 4)
    assert first_draw(tmp_path / "z.csv", (2, 2)) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("comments", ["# stan_version_major = 2\n# method = sample (Default)\n", ""])
@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("lp__,divergent__,mu,p_mu,g_mu", "CmdStan's diagnostic file"),
        ("lp__,mu,w.1,p_mu,p_w.1,g_mu,g_w.1", "CmdStan's diagnostic file"),
        ("lp__,g_theta", "log_prob"),
    ],
)
def test_other_output_is_refused_by_name(tmp_path, comments, header, message):
    rows = "".join(",".join([f"0.{draw}"] * (header.count(",") + 1)) + "\n" for draw in range(200))
    (tmp_path / "fit.csv").write_text(f"{comments}{header}\n{rows}")
    with pytest.raises(ValueError, match=message):
        read_draws([tmp_path / "fit.csv"], {"mu": ()}, {}, {})


def test_log_prob_is_known_by_its_settings(tmp_path):
    with pytest.raises(ValueError, match="method = log_prob"):
        read_saved(stan(tmp_path / "fit.csv", ["-7,1.8"] * 9, method="log_prob"))


@pytest.mark.parametrize("comments", ["# stan_version_major = 2\n", ""])
@pytest.mark.parametrize("form", ["{:.6g}", "{:.18e}", "{:.20f}"])
def test_a_last_row_that_is_cut_off_anywhere_gives_no_wrong_draw(tmp_path, comments, form):
    cells = [form.format(value) for value in np.random.default_rng(1).uniform(1, 9, 30) * 1e-5]
    text = comments + "lp__,mu\n" + "\n".join(f"-7.25,{cell}" for cell in cells)
    for lost in range(1, len(cells[-1]) + 6):
        (tmp_path / "fit.csv").write_text(text[:-lost])
        saved = read_saved(tmp_path / "fit.csv")
        assert saved.variables["mu"].tolist() == [[float(cell) for cell in cells[:-1]]]
        assert "cut off" in saved.notes[0]


def test_both_axes_of_a_labelled_matrix_are_put_in_order(tmp_path):
    Z = np.arange(40.0).reshape(2, 5, 2, 2)
    variables = {"L": (("chain", "draw", "i", "j"), Z[:, :, ::-1]), "sampler": ((), "NUTS")}
    posterior = xarray.Dataset(variables, coords={"i": ["b", "a"], "j": ["a", "b"]})
    xarray.DataTree.from_dict({"posterior": posterior}).to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    saved = read_draws([tmp_path / "fit.nc"], {"Lambda": (2, 2)}, {"Lambda": ["a", "b"]}, {"L": "Lambda"})
    np.testing.assert_array_equal(saved.variables["Lambda"], Z)


def test_labels_of_columns_match_in_any_letter_case_but_not_in_part(tmp_path):
    (tmp_path / "fit.csv").write_text("w[b],w[A]\n" + "2,1\n" * 4)
    assert read_draws([tmp_path / "fit.csv"], {"w": (2,)}, {"w": ["a", "B"]}, {}).variables["w"][
        0, 0
    ].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"fit\.csv: .*label"):
        read_draws([tmp_path / "fit.csv"], {"w": (2,)}, {"w": ["c", "b"]}, {})


@pytest.mark.parametrize("cell", ["-nan", "+nan", "-nan(ind)", "-inf"])
def test_what_is_no_number_in_an_unused_column_does_no_harm(tmp_path, cell):
    rows = [f"-7,0.{draw},{cell if draw == 3 else 1.5}" for draw in range(1, 6)]
    (tmp_path / "index.txt").write_text("ratio 1 5\nmu 6 10\n")
    values = [1.5, 1.5, cell, 1.5, 1.5, 0.1, 0.2, 0.3, 0.4, 0.5]
    (tmp_path / "chain1.txt").write_text("".join(f"{row % 5} {value}\n" for row, value in enumerate(values)))
    for path in stan(tmp_path / "fit.csv", rows, "lp__,mu,ratio"), tmp_path / "chain1.txt":
        assert read_draws([path], {"mu": ()}, {}, {}).variables["mu"].tolist() == [[0.1, 0.2, 0.3, 0.4, 0.5]]


def test_coda_s_entries_are_positions_whatever_the_labels(tmp_path):
    (tmp_path / "index.txt").write_text("z[1] 1 4\nz[2] 5 8\n")
    (tmp_path / "chain1.txt").write_text("".join(f"{row % 4} {row // 4}\n" for row in range(8)))
    saved = read_draws([tmp_path / "chain1.txt"], {"z": (2,)}, {"z": ["2", "1"]}, {})
    assert saved.variables["z"][0, 0].tolist() == [0, 1]


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("names", [["1|Subject_sigma"], ["C(x, Sum)"], ["C(x, Sum)", "1|g"]])
def test_names_that_hold_a_separator_and_have_no_quotes(tmp_path, names, separator):
    values = W[0, :, : len(names)] + 0.5
    np.savetxt(tmp_path / "fit.txt", values, header=separator.join(names), delimiter=separator)
    saved = read_draws([tmp_path / "fit.txt"], dict.fromkeys(names, ()), {}, {})
    assert [saved.variables[name][0].tolist() for name in names] == values.T.tolist()
