// Successes out of a known number of trials.
data {
  int<lower=0> trials;
  int<lower=0, upper=trials> successes;
  real<lower=0> a, b;
}
parameters {
  real<lower=0, upper=1> mu;
}
model {
  target += beta_lpdf(mu | a, b);
  target += binomial_lpmf(successes | trials, mu);
}
