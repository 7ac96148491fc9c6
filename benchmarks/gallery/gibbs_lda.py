"""Gibbs steps for latent Dirichlet allocation, plain and collapsed.

theta[d] ~ Dirichlet(ALPHA), for each document
phi[k]   ~ Dirichlet(BETA), for each topic
z[n]     ~ Categorical(theta[doc[n]])
word[n]  ~ Categorical(phi[z[n]])
"""

from functools import partial

import numpy as np
import pymc as pm

import conjucheck as cc
from benchmarks.gallery import NUDGE, Derivation, nudged

N, D, K, V, ALPHA, BETA = 50, 5, 3, 8, 0.7, 0.4
DOC = np.arange(N) % D


def data_and_model(seed):
    word = (2 * DOC + np.random.default_rng(seed).integers(4, size=N)) % V
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full(K, ALPHA), shape=(D, K))
        phi = pm.Dirichlet("phi", np.full(V, BETA), shape=(K, V))
        z = pm.Categorical("z", theta[DOC])
        pm.Categorical("word", phi[z], observed=word)
    return word, model


def counts(rows, columns, shape):
    table = np.zeros(shape)
    np.add.at(table, (rows, columns), 1)
    return table


def labels(slip, seed):
    word, model = data_and_model(seed)

    def step(theta, phi):
        shares = {"the document's shares left out": 1, "the first document's shares": theta[0]}
        chances = np.exp(phi) if slip == "chances taken for logs" else phi
        p = shares.get(slip, theta[DOC]) * chances[:, word].T * nudged(slip) ** np.arange(K)
        return pm.Categorical.dist(p=p / p.sum(axis=1, keepdims=True))

    return partial(cc.verify_conditional, model, {"z": step})


def rows(slip, seed):
    word, model = data_and_model(seed)

    def shares(z):
        table = counts(DOC, z, (D, K))
        return pm.Dirichlet.dist(
            ALPHA + (table.sum(axis=0) + 0 * table if slip == "documents pooled" else table)
        )

    def topics(z):
        table = counts(z, word, (K, V))
        table = np.minimum(table, 1) if slip == "repeats counted once" else table
        return pm.Dirichlet.dist((ALPHA if slip == "alpha for beta" else BETA) + table * nudged(slip))

    return partial(cc.verify_conditional, model, {"theta": shares, "phi": topics})


def collapsed(slip, seed):
    word, model = data_and_model(seed)

    def step(z):
        rest = np.arange(N) != (-1 if slip == "the token itself counted" else 3)
        in_document = counts(DOC[rest], z[rest], (D, K))[DOC[3]]
        in_topic = counts(z[rest], word[rest], (K, V))
        total = in_topic.sum(axis=1) + (K if slip == "K for V" else V) * BETA
        p = (in_document + ALPHA * nudged(slip)) * (in_topic[:, word[3]] + BETA)
        p /= 1 if slip == "the denominator left out" else total
        return pm.Categorical.dist(p=p / p.sum())

    return partial(cc.verify_conditional, model, {"z[3]": step}, integrate_out=["theta", "phi"])


DERIVATIONS = [
    Derivation(
        "gibbs_lda_labels",
        labels,
        dict.fromkeys(
            [
                "the document's shares left out",
                "the first document's shares",
                "chances taken for logs",
                NUDGE,
            ],
            "z.p",
        ),
    ),
    Derivation(
        "gibbs_lda_rows",
        rows,
        {
            "documents pooled": "theta.a",
            "repeats counted once": "phi.a",
            "alpha for beta": "phi.a",
            NUDGE: "phi.a",
        },
    ),
    Derivation(
        "collapsed_lda",
        collapsed,
        dict.fromkeys(["the token itself counted", "K for V", "the denominator left out", NUDGE], "z[3].p"),
    ),
]
