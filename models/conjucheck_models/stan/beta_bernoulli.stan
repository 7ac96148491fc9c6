// Zeros and ones.
data {
  int<lower=0> N;
  array[N] int<lower=0, upper=1> x;
  real<lower=0> a, b;
}
parameters {
  real<lower=0, upper=1> mu;
}
model {
  target += beta_lpdf(mu | a, b);
  target += bernoulli_lpmf(x | mu);
}
