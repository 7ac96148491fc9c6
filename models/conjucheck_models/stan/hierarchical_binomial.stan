// Related chances of success.
data {
  int<lower=0> N;
  array[N] int<lower=0> successes, trials;
}
parameters {
  real<lower=0, upper=1> mu;
  real<lower=1> kappa;
  vector<lower=0, upper=1>[N] theta;
}
model {
  target += pareto_lpdf(kappa | 1, 0.5);
  target += beta_proportion_lpdf(theta | mu, kappa);
  target += binomial_lpmf(successes | trials, theta);
}
