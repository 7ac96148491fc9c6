// Counts at an unknown rate, all with the same exposure.
data {
  int<lower=0> N;
  array[N] int<lower=0> x;
  real<lower=0> exposure;
  real<lower=0> a, b;
}
parameters {
  real<lower=0> rate;
}
model {
  target += gamma_lpdf(rate | a, b);
  target += poisson_lpmf(x | rate * exposure);
}
