import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from benchmarks.survey import Method


def nuts(target, draws, seed):
    outputs = ["float64"], [(target.dim,)], ["x"]
    model = from_pyfunc(target.dim, lambda: target.logp_and_grad, lambda *_: lambda x: {"x": x}, *outputs)
    trace = nutpie.sample(model, draws=draws, chains=4, cores=1, seed=seed, progress_bar=False)
    return trace.posterior["x"].values


METHODS = {"NUTS": Method(nuts, 1_000)}
