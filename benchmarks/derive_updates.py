"""CPU seconds to derive and confirm textbook updates: python -m benchmarks.derive_updates"""

import inspect
import time

import conjucheck as cc
from tests.symbolic.textbook_models import TEXTBOOK

ROWS = (100, 30_000)


def seconds(derive, model):
    start = time.process_time()
    derive(model)
    return time.process_time() - start


if __name__ == "__main__":
    cc.derive_conditionals(TEXTBOOK[0]())  # the imports
    print(
        f"| model | {' | '.join(f'{kind}, {n:,} rows' for kind in ('Gibbs', 'mean field') for n in ROWS)} |"
    )
    for build in TEXTBOOK:
        models = [build(n) if inspect.signature(build).parameters else build() for n in ROWS]
        times = (
            seconds(derive, x) for derive in (cc.derive_conditionals, cc.derive_mean_field) for x in models
        )
        print(f"| {build.__name__} | {' | '.join(f'{each:.1f}' for each in times)} |", flush=True)
