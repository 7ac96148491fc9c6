// Successes whose log odds are linear in X. The prior's precision is a multiple of the identity.
data {
  int<lower=0> N, D;
  matrix[N, D] X;
  array[N] int<lower=0> y;
  int<lower=1> trials;
  real<lower=0> precision;
}
parameters {
  vector[D] w;
}
model {
  target += normal_lpdf(w | 0, inv_sqrt(precision));
  target += binomial_logit_lpmf(y | trials, X * w);
}
