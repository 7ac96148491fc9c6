"""Compiled code that is kept between processes must never change an answer."""

import itertools
import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from numba.core.bytecode import FunctionIdentity
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op
from scipy import sparse, stats

from conjucheck.catalogue import FAMILIES
from conjucheck.sampling import by_numba, cache, compiled
from conjucheck.sampling.cache import Fingerprint, fingerprint
from conjucheck.sampling.loops.program import Unsupported
from conjucheck.sampling.target import Target

SCRIPT = """
import json, sys
import numpy as np, pymc as pm
from conjucheck.sampling import compiled
from conjucheck.sampling.target import Target

compiles, tested = [], compiled._tested
compiled._tested = lambda *arguments: compiles.append(1) or tested(*arguments)
values = []
for kind in sys.argv[1:]:
    with pm.Model() as model:
        getattr(pm, kind)("z", pm.Data("centre", np.float64(1)), np.float64(2))
    values.append(Target(model).logp([0.25]))
print(json.dumps({"values": values, "compiles": len(compiles)}))
"""
RIGHT = {"Normal": stats.norm(1, 2).logpdf(0.25), "Logistic": stats.logistic(1, 2).logpdf(0.25)}


def start(folder, *kinds):
    environment = {**os.environ, "CONJUCHECK_CACHE": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *kinds], env=environment, stdout=subprocess.PIPE
    ), kinds


def compiles(started):
    process, kinds = started
    outcome = json.loads(process.communicate()[0])
    assert outcome["values"] == pytest.approx([RIGHT[kind] for kind in kinds], rel=1e-7)
    return outcome["compiles"]


@pytest.mark.slow
def test_shared_changed_and_damaged_caches_give_right_answers(tmp_path):
    at_once = [start(tmp_path, "Normal"), start(tmp_path, "Normal")]
    assert sum(map(compiles, at_once)) >= 1
    assert compiles(start(tmp_path, "Logistic")) == 1
    assert compiles(start(tmp_path, "Normal", "Logistic")) == 0

    one, other = tmp_path.iterdir()
    other.write_bytes(one.read_bytes())
    one.write_bytes(one.read_bytes()[:-100])
    assert compiles(start(tmp_path, "Normal", "Logistic")) == 2


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(start(tmp_path / "file" / "cache", "Normal")) == 1


def target(kind):
    with pm.Model() as model:
        getattr(pm, kind)("z", pm.Data("centre", np.float64(1)), np.float64(2))
    return Target(model)


def graph_of(kind):
    density = target(kind)._density
    return [density.position, density.data], compiled._with_gradient(density)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CONJUCHECK_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_loaded", {})
    return tmp_path


def design(groups):
    with pm.Model() as model:
        rows = pytensor.sparse.as_sparse_variable(sparse.csr_matrix(np.eye(2)[groups]))
        mean = pytensor.sparse.structured_dot(rows, pm.Normal("b", shape=2)[:, None])[:, 0]
        pm.Normal("y", mean, observed=[1.0, 2, 3, 4])
    return model


def recursion(taps):
    with pm.Model() as model:
        start = {"initial": pm.Normal("b", shape=3), "taps": taps}
        path = pytensor.scan(lambda u, v: u - 2 * v, outputs_info=[start], n_steps=2, return_updates=False)
        pm.Normal("y", path, observed=[1.0, 2])
    return model


@pytest.mark.slow
def test_models_that_differ_in_a_sparse_design_or_in_taps_have_their_own_density(empty_cache):
    b = np.array([0.5, -1.0])
    for groups in ([0, 0, 1, 1], [1, 1, 1, 0]):
        right = stats.norm.logpdf([*b, *([1, 2, 3, 4] - b[groups])]).sum()
        assert Target(design(groups)).logp(b) == pytest.approx(right)
    assert right == pytest.approx(-26.764, abs=1e-3)
    for taps, path in (([-3, -1], [-7, 16]), ([-3, -2], [-3, -6])):
        right = stats.norm.logpdf([1, 2, 4, *np.subtract([1, 2], path)]).sum()
        assert Target(recursion(taps)).logp([1, 2, 4]) == pytest.approx(right)


@pytest.mark.parametrize("kept", ["in memory", "on disk"])
def test_code_is_checked_against_the_graph_whatever_its_key(kept, monkeypatch, empty_cache):
    monkeypatch.setattr(compiled, "fingerprint", lambda *graph: Fingerprint("the same", True))
    for kind in ("Normal", "Logistic", "Normal"):
        assert target(kind).logp([0.25]) == pytest.approx(RIGHT[kind], rel=1e-7)
        if kept == "on disk":
            cache._loaded.clear()


def test_code_is_kept_where_only_the_graph_as_written_loses_its_digits(monkeypatch, empty_cache):
    with pm.Model() as model:
        pm.Potential("far", pt.log(1 - pt.sigmoid(50 + pm.Flat("z"))))
    assert Target(model).logp([0.0]) == pytest.approx(-50)
    monkeypatch.setattr(compiled, "_tested", lambda density: pytest.fail("it was compiled again"))
    assert Target(model).logp([1.0]) == pytest.approx(-51)


def test_code_that_was_linked_to_another_model_is_thrown_away(monkeypatch, empty_cache):
    def unsupported(*arguments):
        raise Unsupported

    right, other = by_numba._callback, graph_of("Normal")
    monkeypatch.setattr(compiled, "translated", unsupported)
    monkeypatch.setattr(
        by_numba, "_callback", lambda *own: right(*other) if pytensor.config.numba__cache else right(*own)
    )
    first = target("Logistic").logp([0.25])
    assert first == pytest.approx(RIGHT["Logistic"], rel=1e-7)
    monkeypatch.setattr(cache, "_loaded", {})
    monkeypatch.setattr(compiled, "_tested", unsupported)
    assert target("Logistic").logp([0.25]) == first


def key(model, condense=None):
    density = Target(model, condense=condense)._density
    return fingerprint([density.position, density.data], [density.logp])


def test_one_key_serves_a_family_whatever_its_data_and_prior():
    def key_of(family, x, **prior):
        return key(FAMILIES[family].twin(x, **prior), FAMILIES[family].condense)

    small = key_of("normal_gamma", [1, 2, 4], m=0, kappa=1, a=1, b=1)
    assert small.is_portable
    assert small == key_of("normal_gamma", range(1000), m=5, kappa=2, a=3, b=4)
    assert small != key_of("lognormal_gamma", [1, 2, 4], m=0, kappa=1, a=1, b=1)


def test_the_key_sees_constants_axes_and_order():
    x = pt.matrix("x", shape=(2, 2))
    graphs = [
        x + 1.0,
        x + 1.0000001,
        x.sum(0),
        x.sum(1),
        x - x.T,
        x.T - x,
        x[0],
        x[1],
        x[:, 0],
        pt.exp(x),
        pt.log(x),
    ]
    assert len({fingerprint([x], [graph]) for graph in graphs}) == len(graphs)


@pytest.mark.parametrize(
    ("build", "one", "other"), [(design, [0, 0, 1, 1], [1, 1, 1, 0]), (recursion, [-3, -1], [-3, -2])]
)
def test_the_key_sees_sparse_constants_and_taps(build, one, other):
    assert key(build(one)) == key(build(one)) != key(build(other))


@pytest.mark.filterwarnings("ignore:lop_overrides")
def test_the_key_sees_settings_that_only_change_the_gradient():
    x = pt.dvector()

    def doubled(**settings):
        return pytensor.scan(lambda v: 2 * v, outputs_info=[x], n_steps=3, return_updates=False, **settings)

    assert fingerprint([x], [doubled()]) != fingerprint([x], [doubled(truncate_gradient=1)])
    own_gradient = OpFromGraph([x], [2 * x], lop_overrides=lambda inputs, outputs, slopes: slopes)
    assert fingerprint([x], [OpFromGraph([x], [2 * x])(x)]).is_portable
    assert not fingerprint([x], [own_gradient(x)]).is_portable


def test_foreign_operations_are_never_cached():
    class Mine(Op):
        itypes, otypes = (pt.dscalar,), (pt.dscalar,)

        def perform(self, node, inputs, outputs):
            outputs[0][0] = inputs[0]

    with pm.Model() as model:
        pm.Potential("mine", Mine()(pm.Normal("z")))
    assert not key(model).is_portable


def test_code_that_is_wrong_twice_is_neither_used_nor_kept(monkeypatch, empty_cache):
    def wrong(dim, position, gradient_out, logp_out, data):
        logp_out[0], gradient_out[0] = -1.0, 0.0
        return 0

    loops = compiled.translated(*graph_of("Logistic"))
    monkeypatch.setattr(compiled, "translated", lambda *arguments: loops)
    monkeypatch.setattr(by_numba, "_callback", lambda *arguments: wrong)
    with pytest.warns(UserWarning, match="disagrees with the model's graph"):
        assert target("Normal").logp([0.25]) == pytest.approx(RIGHT["Normal"], rel=1e-7)
    assert not list(empty_cache.iterdir())


def test_settings_that_change_the_code_are_in_its_name(monkeypatch, empty_cache):
    compile_it = partial(compiled.compile_density, target("Normal")._density)
    compile_it()
    with pytensor.config.change_flags(numba__fastmath=not pytensor.config.numba__fastmath):
        compile_it()
    with monkeypatch.context() as changed:
        changed.setenv("NUMBA_OPT", "1")
        compile_it()
    compile_it()
    assert len(list(empty_cache.iterdir())) == 3


def test_symbols_are_numbered_apart_but_another_numbering_is_left_alone(monkeypatch):
    theirs = iter([7])
    monkeypatch.setattr(FunctionIdentity, "_unique_ids", theirs)
    by_numba._number_symbols_apart()
    assert FunctionIdentity._unique_ids is theirs
    monkeypatch.setattr(FunctionIdentity, "_unique_ids", itertools.count(1))
    by_numba._number_symbols_apart()
    first, second = itertools.islice(FunctionIdentity._unique_ids, 2)
    assert abs(first - second) > 1  # a counter would be shared by forked processes


DIGITS = """
import numpy as np, conjucheck as cc
target = cc.problem("midge").target()
print([target.grad(x).tolist() for x in np.random.default_rng(0).normal(size=(50, 2))])
"""


@pytest.mark.slow
def test_a_first_run_has_the_digits_of_a_later_one(tmp_path):
    def digits(name):
        folders = {"CONJUCHECK_CACHE": str(tmp_path / name), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
        return subprocess.check_output([sys.executable, "-c", DIGITS], env=os.environ | folders)

    assert digits("first") == digits("first") == digits("made from PyTensor's")
